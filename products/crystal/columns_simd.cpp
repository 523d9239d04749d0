#include <algorithm>
#include <array>
#include <numbers>

#include "products/crystal/columns.hpp"
#include "protocol/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "products/crystal/columns_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ringstream::crystal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using fitting::strands;
using Tag = hn::CappedTag<double, strands>;
using Vector = hn::Vec<Tag>;

HWY_INLINE Vector all(double value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector load(const double* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Vector value, double* to) { hn::StoreU(value, Tag(), to); }
/// Rounded twice, unlike Highway's own.
HWY_INLINE Vector plus_product(Vector sum, Vector one, Vector other) { return hn::Add(sum, hn::Mul(one, other)); }

/// Several at a time, since one sum would wait for its own additions.
template <std::size_t Together>
HWY_INLINE void dot_several(const double* one, const double* others, std::size_t stride, std::size_t count,
                            double* products) {
  std::array<std::array<double, strands>, 4> parts{};
  for (std::size_t strand = 0; strand < strands; strand += hn::Lanes(Tag())) {
    Vector a = all(0);
    Vector b = a;
    Vector c = a;
    Vector d = a;
    for (std::size_t at = strand; at < count; at += strands) {
      const Vector value = load(one + at);
      a = plus_product(a, value, load(others + at));
      if constexpr (Together > 1) b = plus_product(b, value, load(others + stride + at));
      if constexpr (Together > 2) c = plus_product(c, value, load(others + 2 * stride + at));
      if constexpr (Together > 3) d = plus_product(d, value, load(others + 3 * stride + at));
    }
    store(a, &parts[0][strand]);
    store(b, &parts[1][strand]);
    store(c, &parts[2][strand]);
    store(d, &parts[3][strand]);
  }
  const auto sum = [&](std::size_t of) { return (parts[of][0] + parts[of][2]) + (parts[of][1] + parts[of][3]); };
  products[0] = sum(0);
  if constexpr (Together > 1) products[1] = sum(1);
  if constexpr (Together > 2) products[2] = sum(2);
  if constexpr (Together > 3) products[3] = sum(3);
}

void dot_blocks(const Columns& left, const Columns& right, std::size_t count, double* const* products) {
  for (std::size_t row = 0; row < left.number; ++row) {
    const double* const one = left.first + row * left.stride;
    for (std::size_t first = 0; first < right.number; first += 4) {
      const double* const others = right.first + first * right.stride;
      double* const to = products[row] + first;
      const std::size_t rest = right.number - first;
      if (rest == 1) dot_several<1>(one, others, right.stride, count, to);
      if (rest == 2) dot_several<2>(one, others, right.stride, count, to);
      if (rest == 3) dot_several<3>(one, others, right.stride, count, to);
      if (rest >= 4) dot_several<4>(one, others, right.stride, count, to);
    }
  }
}

double column_dot(const double* one, const double* other, std::size_t count) {
  double product = 0;
  dot_several<1>(one, other, 0, count, &product);
  return product;
}

void add_scaled(double factor, const double* from, double* to, std::size_t count) {
  for (std::size_t at = 0; at < count; at += hn::Lanes(Tag())) {
    store(plus_product(load(to + at), all(factor), load(from + at)), to + at);
  }
}

void scale_lowered(const double* from, double less, const double* factors, double* to, std::size_t count) {
  for (std::size_t at = 0; at < count; at += hn::Lanes(Tag())) {
    store(hn::Mul(hn::Sub(load(from + at), all(less)), load(factors + at)), to + at);
  }
}

void scale_differences(const double* one, const double* other, const double* factors, double* to, std::size_t count) {
  for (std::size_t at = 0; at < count; at += hn::Lanes(Tag())) {
    store(hn::Mul(hn::Sub(load(one + at), load(other + at)), load(factors + at)), to + at);
  }
}

void add_lorentzian(const fitting::PseudoVoigt& peak, const double* x, double* to, std::size_t count) {
  const Vector top = all(peak.area * peak.eta * peak.width / (2 * std::numbers::pi));
  const Vector least = all(peak.width * peak.width / 4);
  const Vector centre = all(peak.centre);
  for (std::size_t at = 0; at < count; at += hn::Lanes(Tag())) {
    const Vector distance = hn::Sub(load(x + at), centre);
    store(hn::Add(load(to + at), hn::Div(top, plus_product(least, distance, distance))), to + at);
  }
}

void filter_boxes(const BoxFilter& filter, double* response, double* variance, std::size_t count) {
  const auto [values, variances, absent, box, factor] = filter;
  for (std::size_t at = 0; at < count; at += hn::Lanes(Tag())) {
    const Vector middle = hn::Sub(load(values + at + 2 * box), load(values + at + box));
    const Vector whole = hn::Sub(load(values + at + 3 * box), load(values + at));
    const Vector gaps = hn::Sub(load(absent + at + 3 * box), load(absent + at));
    const Vector rise = plus_product(hn::Mul(all(1.5), middle), all(-0.5), whole);
    store(hn::IfThenZeroElse(hn::Gt(gaps, all(static_cast<double>(box))), rise), response + at);
    const Vector inner = hn::Sub(load(variances + at + 2 * box), load(variances + at + box));
    const Vector outer = hn::Sub(load(variances + at + 3 * box), load(variances + at));
    store(plus_product(hn::Mul(all(0.75 * factor), inner), all(0.25 * factor), outer), variance + at);
  }
}

std::size_t find_response(const double* response, const double* variance, double limit, std::size_t from,
                          std::size_t count) {
  for (std::size_t at = from; at < count; at += hn::Lanes(Tag())) {
    const Vector value = load(response + at);
    const auto clear = hn::Gt(hn::Mul(value, hn::Abs(value)), hn::Mul(all(limit), hn::Abs(load(variance + at))));
    if (hn::AllFalse(Tag(), clear)) continue;
    return std::min(at + static_cast<std::size_t>(hn::FindFirstTrue(Tag(), clear)), count);
  }
  return count;
}

}  // namespace ringstream::crystal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringstream::crystal {

HWY_EXPORT(dot_blocks);
HWY_EXPORT(column_dot);
HWY_EXPORT(add_scaled);
HWY_EXPORT(scale_lowered);
HWY_EXPORT(scale_differences);
HWY_EXPORT(add_lorentzian);
HWY_EXPORT(filter_boxes);
HWY_EXPORT(find_response);

void dot_blocks(const Columns& left, const Columns& right, std::size_t count, double* const* products) {
  HWY_DYNAMIC_DISPATCH(dot_blocks)(left, right, count, products);
}

double column_dot(const double* one, const double* other, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(column_dot)(one, other, count);
}

void add_scaled(double factor, const double* from, double* to, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(add_scaled)(factor, from, to, count);
}

void scale_lowered(const double* from, double less, const double* factors, double* to, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(scale_lowered)(from, less, factors, to, count);
}

void scale_differences(const double* one, const double* other, const double* factors, double* to, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(scale_differences)(one, other, factors, to, count);
}

void add_lorentzian(const fitting::PseudoVoigt& peak, const double* x, double* to, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(add_lorentzian)(peak, x, to, count);
}

void filter_boxes(const BoxFilter& filter, double* response, double* variance, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(filter_boxes)(filter, response, variance, count);
}

std::size_t find_response(const double* response, const double* variance, double limit, std::size_t from,
                          std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(find_response)(response, variance, limit, from, count);
}

}  // namespace ringstream::crystal
#endif
