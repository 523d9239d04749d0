#include "products/saved/rebinning.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"

namespace ringstream {
namespace {

/// Of an old bin's width. Edges that are meant to meet differ by this much, since pyFAI lifts the end of a range by
/// the precision of float32.
double edge_slack(double position, double width) { return std::min(0.01, 1e-9 + 4e-7 * std::abs(position) / width); }

void add_parts_between(std::span<const double> edges, double low, double high, std::vector<BinPart>& parts) {
  auto bin =
      static_cast<std::size_t>(std::max<std::ptrdiff_t>(std::ranges::upper_bound(edges, low) - edges.begin() - 1, 0));
  for (; bin + 1 < edges.size() && edges[bin] < high; ++bin) {
    const double width = edges[bin + 1] - edges[bin];
    const double slack = edge_slack(std::max(std::abs(edges.front()), std::abs(edges[bin + 1])), width);
    const auto place = [&](double position) {
      const double within = (position - edges[bin]) / width;
      return within < slack ? 0 : within > 1 - slack ? 1 : within;
    };
    const double share = place(high) - place(low);
    if (share > 0) parts.push_back({static_cast<std::uint32_t>(bin), share});
  }
}

}  // namespace

BinParts parts_along_axis(std::span<const double> old_edges, std::span<const double> new_edges, double period) {
  BinParts all(new_edges.size() - 1);
  const int turns = period > 0 ? 2 : 0;
  for (std::size_t bin = 0; bin < all.size(); ++bin) {
    const auto [low, high] = std::minmax(new_edges[bin], new_edges[bin + 1]);
    std::vector<BinPart> found;
    for (int turn = -turns; turn <= turns; ++turn) {
      add_parts_between(old_edges, low + turn * period, high + turn * period, found);
    }
    // A whole turn has both of its ends in one old bin.
    std::ranges::sort(found, {}, &BinPart::old_bin);
    for (const BinPart& part : found) {
      if (all[bin].empty() || all[bin].back().old_bin != part.old_bin) all[bin].push_back({part.old_bin, 0});
      all[bin].back().share = std::min(1.0, all[bin].back().share + part.share);
    }
  }
  return all;
}

BinParts parts_of_grid(const BinParts& slices, const BinParts& radial, std::size_t old_radial_bins) {
  BinParts all;
  all.reserve(slices.size() * radial.size());
  for (const std::vector<BinPart>& around : slices) {
    for (const std::vector<BinPart>& along : radial) {
      std::vector<BinPart>& parts = all.emplace_back();
      parts.reserve(around.size() * along.size());
      for (const BinPart& slice : around) {
        for (const BinPart& ring : along) {
          parts.push_back(
              {static_cast<std::uint32_t>(slice.old_bin * old_radial_bins + ring.old_bin), slice.share * ring.share});
        }
      }
    }
  }
  return all;
}

bool only_picks_bins(const BinParts& parts) {
  return std::ranges::all_of(parts, [](const std::vector<BinPart>& one) {
    return one.empty() || (one.size() == 1 && one.front().share == 1);
  });
}

Rebinning::Rebinning(BinParts parts, const BinWeights& old_bins, std::vector<Array> axes)
    : parts_(std::move(parts)),
      pairs_(parts_.size()),
      old_weight_(old_bins.weight),
      old_count_(old_bins.variance.size()),
      axes_(std::move(axes)) {
  find_pairs_and_weights(old_bins);
  if (old_weight_.empty()) old_weight_.assign(old_count_, 1);
}

void Rebinning::find_pairs_and_weights(const BinWeights& old_bins) {
  struct Use {
    std::uint32_t bin;
    std::uint32_t place;
    double share;
  };
  std::vector<std::vector<Use>> uses(old_count_);
  BinWeights made{.variance = std::vector<double>(parts_.size())};
  made.weight = made.pixels = std::vector<double>(old_weight_.empty() ? 0 : parts_.size());
  made.q_squares = made.q_fourths = std::vector<double>(old_bins.q_squares.empty() ? 0 : parts_.size());
  for (std::uint32_t bin = 0; bin < parts_.size(); ++bin) {
    for (std::uint32_t place = 0; place < parts_[bin].size(); ++place) {
      const auto [old_bin, share] = parts_[bin][place];
      uses[old_bin].push_back({bin, place, share});
      made.variance[bin] += share * share * old_bins.variance[old_bin];
      if (old_weight_.empty()) continue;
      made.weight[bin] += share * old_weight_[old_bin];
      made.pixels[bin] += share * old_bins.pixels[old_bin];
      if (old_bins.q_squares.empty()) continue;
      made.q_squares[bin] += share * old_bins.q_squares[old_bin];
      made.q_fourths[bin] += share * old_bins.q_fourths[old_bin];
    }
  }

  std::vector<BinCovariance> terms;
  const auto share_out = [&](std::size_t old_bin, std::size_t later, double coefficient) {
    constexpr std::size_t most_terms = std::size_t{1} << 25U;
    const double covariance = coefficient * std::sqrt(old_bins.variance[old_bin] * old_bins.variance[later]);
    for (const Use& one : uses[old_bin]) {
      for (const Use& other : uses[later]) {
        if (old_bin == later && one.bin >= other.bin) continue;
        const double term = covariance * one.share * other.share;
        if (one.bin == other.bin) {
          pairs_[one.bin].push_back({one.place, other.place, coefficient});
          made.variance[one.bin] += 2 * term;
        } else {
          terms.push_back({std::min(one.bin, other.bin), std::max(one.bin, other.bin), term});
        }
      }
      if (terms.size() > most_terms) throw InputError("its bins are far finer than the saved ones; ask for fewer");
    }
  };
  for (std::size_t old_bin = 0; old_bin < old_count_; ++old_bin) share_out(old_bin, old_bin, 1);
  old_bins.correlation.for_each_pair(0, old_count_, share_out);
  made.correlation = correlation_of_terms(std::move(terms), made.variance);
  new_bins_ = std::make_shared<const BinWeights>(std::move(made));
}

void Rebinning::rebin_row(Curve<const float> from, std::span<const double> weight, Curve<float> to,
                          std::vector<double>& errors) const {
  for (std::size_t bin = 0; bin < parts_.size(); ++bin) {
    const std::vector<BinPart>& parts = parts_[bin];
    errors.assign(parts.size(), 0);
    double signal = 0;
    double total = 0;
    double variance = 0;
    for (std::size_t place = 0; place < parts.size(); ++place) {
      const std::uint32_t old_bin = parts[place].old_bin;
      if (std::isnan(from.intensity[old_bin])) continue;
      const double own = parts[place].share * weight[old_bin];
      signal += own * from.intensity[old_bin];
      total += own;
      if (from.sigma.empty()) continue;
      errors[place] = own * from.sigma[old_bin];
      variance += errors[place] * errors[place];
    }
    to.intensity[bin] = total > 0 ? static_cast<float>(signal / total) : blank_value<float>();
    if (from.sigma.empty()) continue;
    for (const PartPair& pair : pairs_[bin]) variance += 2 * pair.coefficient * errors[pair.one] * errors[pair.other];
    to.sigma[bin] = total > 0 ? static_cast<float>(std::sqrt(variance) / total) : blank_value<float>();
  }
}

template <typename T>
std::span<T> Rebinning::reshaped(Rows& rows, std::string_view name) const {
  const auto array = std::ranges::find(rows.results, name, &Array::name);
  if (array == rows.results.end()) return {};
  array->shape = {rows.size()};
  array->dims = {"frame"};
  for (const Array& axis : axes_) {
    array->shape.push_back(axis.shape.front());
    array->dims.push_back(axis.name);
  }
  array->data = Buffer::allocate(rows.size() * parts_.size() * sizeof(T));
  return array->data.as<T>();
}

void Rebinning::rebin_curves(const Rows& input, const char* intensity, const char* sigma, Rows& rows) const {
  const Curve<const float> from{input.values<float>(intensity), input.values<float>(sigma)};
  const Curve<float> to{reshaped<float>(rows, intensity), reshaped<float>(rows, sigma)};
  // These know which pixels were flagged in that very frame, and where a moving detector stood.
  const std::span<const double> own_weights = input.values<double>("sum_normalization");
  const auto row_of = []<typename T>(std::span<T> all, std::size_t row, std::size_t bins) {
    return all.empty() ? all : all.subspan(row * bins, bins);
  };
  std::vector<double> errors;
  for (std::size_t row = 0; row < from.intensity.size() / old_count_; ++row) {
    rebin_row({row_of(from.intensity, row, old_count_), row_of(from.sigma, row, old_count_)},
              own_weights.empty() ? old_weight_ : row_of(own_weights, row, old_count_),
              {row_of(to.intensity, row, parts_.size()), row_of(to.sigma, row, parts_.size())}, errors);
  }
}

void Rebinning::rebin_sums(const Rows& input, const char* name, Rows& rows) const {
  const std::span<const double> from = input.values<double>(name);
  double* next = reshaped<double>(rows, name).data();
  for (std::size_t start = 0; start < from.size(); start += old_count_) {
    for (const std::vector<BinPart>& parts : parts_) {
      double sum = 0;
      for (const BinPart& part : parts) sum += part.share * from[start + part.old_bin];
      *next++ = sum;
    }
  }
}

Rows Rebinning::rebinned(const Rows& input) const {
  Rows rows = input;
  rows.axes.assign(axes_.rbegin(), axes_.rend());
  rows.unit = axes_.back().name == "azimuth" ? "" : axes_.back().unit;
  rebin_curves(input, "intensity", "sigma", rows);
  rebin_curves(input, "unsubtracted", "unsubtracted_sigma", rows);
  rebin_sums(input, "sum_signal", rows);
  rebin_sums(input, "sum_normalization", rows);
  std::erase_if(rows.working, [](const Array& array) { return array.shape.size() > 1; });
  return rows;
}

}  // namespace ringstream
