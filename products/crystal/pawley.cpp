#include "products/crystal/pawley.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "products/crystal/columns.hpp"
#include "products/crystal/pattern.hpp"

namespace ringstream::crystal {
namespace {

/// In widths: how far a peak's derivatives reach, and how far its tails.
constexpr double peak_reach = 3.5;
constexpr std::size_t tail_reaches = 4;

/// Positive, and rising like an exponential.
double width_factor(double widening) { return widening + std::sqrt(1 + widening * widening); }

}  // namespace

void PawleyFit::start(fitting::Points& points, const Sampling& sampling, std::size_t freedom, const Strain& strain,
                      double width, double points_noise) {
  points_ = &points;
  sampling_ = &sampling;
  freedom_ = freedom;
  noise = points_noise;
  sharing_ = shared_variance(points);
  const std::vector<double>& blurs = sampling.blurs;
  ripple_ = std::sqrt(column_dot(blurs.data(), blurs.data(), blurs.size()) / static_cast<double>(points.size));
  width_ = width;
  holds_strain = holds_splitting_ = false;
  peaks_.clear();
  blends.clear();
  // The background must not be able to follow a peak.
  const double pitch = (points.x[points.size - 1] - points.x.front()) / static_cast<double>(points.size);
  spacing_ = fitting::padded_length(static_cast<std::size_t>(std::clamp(10 * width / pitch, 12.0, 1e6)));
  bump_.resize(3 * spacing_);
  for (std::size_t at = 0; at < spacing_; ++at) {
    const double part = (static_cast<double>(at) + 0.5) / static_cast<double>(spacing_);
    bump_[at] = part * part / 2;
    bump_[at + spacing_] = 0.5 + part * (1 - part);
    bump_[at + 2 * spacing_] = (1 - part) * (1 - part) / 2;
  }
  state_.strain = strain;
  state_.widening = {};
  state_.eta = {0.15, 0.15};
  state_.spline.assign((points.x.size() - 1) / spacing_ + 3, 0);
  start_ = state_;
  tails_.assign(points.x.size(), 0);
}

void PawleyFit::add_line(const Line& line, double expected_area, double area_room) {
  const double centre = line.position(state_.strain);
  const double least_width = 0.7 * pitch_at(*points_, centre);
  if (blends.empty() || centre - peaks_[blends.back().first].now.centre > 0.8 * std::max(width_, least_width)) {
    blends.push_back({.first = peaks_.size(), .least_width = least_width});
  }
  peaks_.push_back(
      {.line = &line, .now = {.centre = centre}, .expected = {.area = expected_area}, .area_room = area_room});
  blends.back().end = peaks_.size();
}

void PawleyFit::add_foreign(double area, double centre, double width) {
  const double least = 0.7 * pitch_at(*points_, centre);
  const fitting::PseudoVoigt shape{
      .area = area, .centre = centre, .width = std::sqrt(std::max(width * width - least * least, least * least))};
  blends.push_back({.first = peaks_.size(),
                    .end = peaks_.size() + 1,
                    .foreign = true,
                    .loose = true,
                    .detached = true,
                    .offset_room = 0.4 * width,
                    .broadening_room = 0.3 * width,
                    .least_width = least});
  peaks_.push_back({.now = shape, .expected = shape, .area_room = 3 * std::abs(area)});
}

bool PawleyFit::drop_hollow_peaks() {
  const std::size_t before = blends.size();
  std::erase_if(blends, [&](const Blend& blend) { return blend.foreign && peaks_[blend.first].now.area < 0; });
  std::size_t end = 0;
  for (Blend& blend : blends) {
    if (blend.foreign) {
      peaks_[end] = peaks_[blend.first];
      blend.first = end;
      blend.end = end + 1;
    }
    end = blend.end;
  }
  peaks_.resize(end);
  return blends.size() < before;
}

double PawleyFit::whole_offset(const Blend& blend) const {
  if (!blend.detached) return blend.offset;
  double area = 0;
  double moment = 0;
  for (const Peak& peak : peaks_of(blend)) {
    area += peak.weight();
    moment += peak.weight() * (peak.now.centre - peak.line->position(state_.strain));
  }
  return moment / area;
}

void PawleyFit::set_detached(Blend& blend, bool detached) {
  if (!blend.detached && !detached) return;
  const double offset = whole_offset(blend);
  blend.offset = detached ? 0 : offset;
  blend.detached = detached;
  // Even one that stays detached takes on the splitting that the other lines have found since.
  for (Peak& peak : std::span(peaks_).subspan(blend.first, blend.size())) {
    peak.expected.centre = peak.line->position(state_.strain) + offset;
  }
}

void PawleyFit::move_splitting(double splitting, bool held) {
  start_.strain[1] = state_.strain[1] = splitting;
  holds_splitting_ = held;
}

double PawleyFit::along(double position) const {
  const double first = points_->x.front();
  return 2 * (position - first) / (points_->x[points_->size - 1] - first) - 1;
}

double PawleyFit::stretching(double position) const {
  const double place = along(position);
  return state_.widening[0] + place * (state_.widening[1] + place * state_.widening[2]);
}

double PawleyFit::width_at(double position) const { return width_ * width_factor(stretching(position)); }

Strain PawleyFit::position_slope(const Peak& peak) {
  Strain slope = peak.line->response;
  const double factor = -peak.line->start * peak.line->start / peak.now.centre;
  for (double& part : slope) part *= factor;
  return slope;
}

Strain PawleyFit::width_slope(const Peak& peak) const {
  const double widening = stretching(peak.now.centre);
  const double factor = width_ * width_factor(widening) / std::sqrt(1 + widening * widening);
  const double place = along(peak.now.centre);
  return {factor, factor * place, factor * place * place};
}

BandedSquares::Stretch PawleyFit::stretch_of_knot(std::size_t knot) const {
  return {(std::max<std::size_t>(knot, 2) - 2) * spacing_, std::min((knot + 1) * spacing_, points_->x.size())};
}

const double* PawleyFit::bump_of_knot(std::size_t knot) const {
  return &bump_[stretch_of_knot(knot).first + 2 * spacing_ - knot * spacing_];
}

void PawleyFit::place_peaks() {
  for (const Blend& blend : blends) {
    for (Peak& peak : std::span(peaks_).subspan(blend.first, blend.size())) {
      peak.now.eta = state_.eta[blend.foreign ? 1 : 0];
      peak.now.centre = (blend.detached ? peak.expected.centre : peak.line->position(state_.strain)) + blend.offset;
      peak.own_width = (blend.foreign ? peak.expected.width : width_at(peak.now.centre)) + blend.broadening;
      peak.now.width = std::sqrt(peak.own_width * peak.own_width + blend.least_width * blend.least_width);
    }
  }
}

void PawleyFit::lay_out(bool areas_only) {
  place_peaks();
  const std::size_t length = points_->x.size();
  std::size_t derivatives = 0;
  for (Blend& blend : blends) {
    const double width = peaks_[blend.first].now.width;
    const auto [low, high] = std::minmax(peaks_[blend.first].now.centre, peaks_[blend.end - 1].now.centre);
    const std::size_t first = point_at(*points_, low - peak_reach * width);
    const std::size_t end = point_at(*points_, high + peak_reach * width);
    blend.stretch.first = std::min(first / fitting::strands * fitting::strands, length - fitting::strands);
    blend.stretch.end = fitting::padded_length(std::max(end, blend.stretch.first + 1));
    blend.pedestal = 2 / (std::numbers::pi * width * 5 * peak_reach * peak_reach);
    for (std::size_t peak = blend.first; peak < blend.end; ++peak, derivatives += 4 * blend.stretch.size()) {
      peaks_[peak].derivatives = derivatives;
    }
  }
  derivatives_.resize(std::max(derivatives_.size(), derivatives));
  order_.resize(blends.size());
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::sort(order_, {}, [&](std::size_t blend) { return std::pair(blends[blend].stretch.end, blend); });
  squares_.clear();
  knots_.clear();
  const auto add_knots_before = [&](std::size_t point) {
    while (knots_.size() < state_.spline.size() && stretch_of_knot(knots_.size()).end < point) {
      knots_.push_back(squares_.add(stretch_of_knot(knots_.size()), 1));
    }
  };
  for (const std::size_t index : order_) {
    Blend& blend = blends[index];
    add_knots_before(blend.stretch.end);
    blend.parameter = squares_.add(blend.stretch, blend.size() + (blend.loose && !areas_only ? 2 : 0));
  }
  add_knots_before(length + 1);
  shared_ = squares_.size();
  shared_count_ = areas_only ? 0 : freedom_ + (blends.back().foreign ? 5 : 4);
  if (shared_count_ > 0) squares_.add({0, length}, shared_count_);
}

void PawleyFit::renew_tails() {
  std::ranges::fill(tails_, 0);
  const double* const x = points_->x.data();
  for (const Blend& blend : blends) {
    const auto [first, end] = blend.stretch;
    const std::size_t before = std::min(first, tail_reaches * (end - first));
    const std::size_t after = std::min(tails_.size() - end, tail_reaches * (end - first));
    fitting::PseudoVoigt whole = peaks_[blend.first].now;
    for (const Peak& peak : peaks_of(blend).subspan(1)) whole.area += peak.now.area;
    whole.centre = (whole.centre + peaks_[blend.end - 1].now.centre) / 2;
    add_lorentzian(whole, x + first - before, tails_.data() + first - before, before);
    add_lorentzian(whole, x + end, tails_.data() + end, after);
    const double pedestal = whole.area * whole.eta * blend.pedestal;
    for (std::size_t point = first; point < end; ++point) tails_[point] += pedestal;
  }
}

void PawleyFit::evaluate() {
  background_.assign(points_->x.size(), 0);
  for (std::size_t knot = 0; knot < knots_.size(); ++knot) {
    const BandedSquares::Stretch stretch = stretch_of_knot(knot);
    add_scaled(state_.spline[knot], bump_of_knot(knot), &background_[stretch.first], stretch.size());
  }
  model_ = background_;
  add_scaled(1, tails_.data(), model_.data(), model_.size());
  for (const Blend& blend : blends) {
    const std::span<double> values = std::span(model_).subspan(blend.stretch.first, blend.stretch.size());
    double pedestal = 0;
    column_.resize(std::max(column_.size(), values.size()));
    for (const Peak& peak : peaks_of(blend)) {
      fitting::add_pseudo_voigt(peak.now, std::span(sampling_->places).subspan(blend.stretch.first, values.size()),
                                values.data(), &derivatives_[peak.derivatives]);
      // A blur adds 8 ln 2 times itself to the square of the width.
      scale_lowered(&derivatives_[peak.derivatives + 2 * values.size()], 0, &sampling_->blurs[blend.stretch.first],
                    column_.data(), values.size());
      add_scaled(4 * std::numbers::ln2 / peak.now.width, column_.data(), values.data(), values.size());
      pedestal += peak.now.area * peak.now.eta * blend.pedestal;
    }
    for (double& value : values) value -= pedestal;
  }
}

void PawleyFit::fill_columns_of(const Blend& blend) {
  const std::size_t count = blend.stretch.size();
  const double* const weights = &points_->weight[blend.stretch.first];
  double* const own = squares_.column(blend.parameter);
  const bool loose = blend.loose && shared_count_ > 0;
  if (loose) std::fill_n(own + blend.size() * count, 2 * count, 0);
  column_.resize(std::max(column_.size(), count));
  for (std::size_t index = 0; index < blend.size(); ++index) {
    const Peak& peak = peaks_[blend.first + index];
    const double* const derivatives = &derivatives_[peak.derivatives];
    scale_lowered(derivatives, peak.now.eta * blend.pedestal, weights, own + index * count, count);
    if (shared_count_ == 0) continue;
    const auto share = [&](std::size_t number, double factor) {
      add_scaled(factor, column_.data(), squares_.column(shared_ + number) + blend.stretch.first, count);
    };
    scale_lowered(derivatives + count, 0, weights, column_.data(), count);
    if (loose) add_scaled(1, column_.data(), own + blend.size() * count, count);
    const Strain moving = blend.detached ? Strain{} : position_slope(peak);
    for (std::size_t strain = 0; !blend.detached && strain < freedom_; ++strain) share(strain, moving[strain]);

    scale_lowered(derivatives + 2 * count, 0, weights, column_.data(), count);
    const double shown = peak.own_width / peak.now.width;
    if (loose) add_scaled(shown, column_.data(), own + (blend.size() + 1) * count, count);
    const Strain widening = width_slope(peak);
    for (std::size_t term = 0; !blend.foreign && term < 3; ++term) share(freedom_ + term, shown * widening[term]);

    scale_lowered(derivatives + 3 * count, peak.now.area * blend.pedestal, weights, column_.data(), count);
    share(freedom_ + (blend.foreign ? 4 : 3), 1);
  }
}

void PawleyFit::fill_columns() {
  for (std::size_t knot = 0; knot < knots_.size(); ++knot) {
    const BandedSquares::Stretch stretch = stretch_of_knot(knot);
    scale_lowered(bump_of_knot(knot), 0, &points_->weight[stretch.first], squares_.column(knots_[knot]),
                  stretch.size());
  }
  if (shared_count_ > 0) std::fill_n(squares_.column(shared_), shared_count_ * model_.size(), 0);
  for (const Blend& blend : blends) fill_columns_of(blend);
}

}  // namespace ringstream::crystal
