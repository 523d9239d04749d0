#include "products/crystal/consensus.hpp"

#include <algorithm>

namespace ringstream::crystal {
namespace {

/// Nearly exp(−square / 2), with tails that never reach 0.
double nearly_normal(double square) {
  double value = 1 / (1 + square / 64);
  for (int doubling = 0; doubling < 5; ++doubling) value *= value;
  return value + 1e-100;
}

}  // namespace

Strain Consensus::pull_of(const Departure& departure) const {
  Strain pull{};
  for (std::size_t row = 0; row < freedom_; ++row) {
    for (std::size_t column = 0; column < freedom_; ++column) {
      pull[row] += now_.covariance[row][column] * departure.slope[column];
    }
  }
  return pull;
}

Consensus::Verdict Consensus::judge(const Departure& departure, const Strain& pull, double weight) const {
  const double with_it = std::max(dot(pull, departure.slope), 0.0);
  const double without = 1 / std::max(1 - with_it * weight, 1e-12);
  const double surprise = (departure.distance - dot(departure.slope, now_.shift)) * without;
  const double forecast = with_it * without;
  const double width_squared = departure.width * departure.width;
  const double clean = departure.variance + now_.scatter * now_.scatter * width_squared;
  Verdict verdict;
  double precision = 0;
  double precision_squared = 0;
  double variance = 0;
  const auto consider = [&](double chance, double size) {
    const double own = clean + size * size * width_squared;
    const double inverse = 1 / (own + forecast);
    const double density = chance * std::sqrt(inverse) * nearly_normal(surprise * surprise * inverse);
    verdict.density += density;
    precision += density * inverse;
    precision_squared += density * inverse * inverse;
    variance += density * inverse * own;
    return density;
  };
  double unpulled = 1;
  for (std::size_t size = 0; size < pull_sizes.size(); ++size) {
    verdict.chances[size] = consider(departure.chances[size], pull_sizes[size]);
    unpulled -= departure.chances[size];
  }
  consider(std::max(unpulled, 1e-3), 0);
  for (double& chance : verdict.chances) chance /= verdict.density;
  verdict.weight = precision / variance;
  const double mean = precision / verdict.density;
  verdict.indecision =
      std::max(precision_squared / verdict.density - mean * mean, 0.0) * surprise * surprise * without * without;
  return verdict;
}

void Consensus::reweigh(const Departure& departure, const Strain& pull, double change) {
  const double gain = change / (1 + change * dot(pull, departure.slope));
  const double rest = departure.distance - dot(departure.slope, now_.shift);
  for (std::size_t row = 0; row < freedom_; ++row) {
    now_.shift[row] += gain * pull[row] * rest;
    for (std::size_t column = 0; column < freedom_; ++column) {
      now_.covariance[row][column] -= gain * pull[row] * pull[column];
    }
  }
}

double Consensus::sweep(std::span<const Departure> departures) {
  double score = 0;
  for (std::size_t index = 0; index < departures.size(); ++index) {
    const Strain pull = pull_of(departures[index]);
    const Verdict verdict = judge(departures[index], pull, now_.weights[index]);
    reweigh(departures[index], pull, verdict.weight - now_.weights[index]);
    now_.weights[index] = verdict.weight;
    score += std::log(verdict.density);
  }
  return score;
}

Strain Consensus::fit_plainly(std::span<const Departure> departures, std::size_t freedom, double room, double scatter) {
  freedom_ = freedom;
  now_.scatter = scatter;
  now_.shift = {};
  now_.covariance = {};
  now_.weights.clear();
  for (std::size_t index = 0; index < freedom_; ++index) now_.covariance[index][index] = room * room;
  for (const Departure& departure : departures) {
    now_.weights.push_back(1 / (departure.variance + std::pow(scatter * departure.width, 2)));
    reweigh(departure, pull_of(departure), now_.weights.back());
  }
  return now_.shift;
}

void Consensus::find_scatter(std::span<const Departure> departures, double room) {
  // The log of the odds against there being any scatter. Chance then makes one in a few patterns of a hundred.
  constexpr double scatter_cost = 2;
  fit_plainly(departures, freedom_, room);
  double squares = 0;
  double finest = most_scatter;
  for (const Departure& departure : departures) {
    squares += std::pow(departure.distance - dot(departure.slope, now_.shift), 2) / departure.variance;
    finest = std::min(finest, std::sqrt(departure.variance) / departure.width);
  }
  if (squares < 1.3 * (static_cast<double>(departures.size()) - static_cast<double>(freedom_)) + 1) {
    sweep(departures);
    return;
  }
  fit_plainly(departures, freedom_, room, most_scatter);
  double highest = -HUGE_VAL;
  for (;; now_.scatter /= 1.8) {
    const bool last = now_.scatter < std::max(0.7 * finest, 1e-5);
    if (last) {
      now_.scatter = 0;
      sweep(departures);
    }
    const double score = sweep(departures) - (last ? 0 : scatter_cost);
    if (score > highest || now_.scatter == most_scatter) {
      highest = score;
      best_ = now_;
    }
    if (last) break;
  }
  now_ = best_;
}

void Consensus::find(std::span<Departure> departures, std::size_t freedom, double room) {
  freedom_ = freedom;
  for (Departure& departure : departures) departure.variance += departure.ripple;
  find_scatter(departures, room);
  sweep(departures);
  indecision_ = {};
  for (std::size_t index = 0; index < departures.size(); ++index) {
    Departure& departure = departures[index];
    const Strain pull = pull_of(departure);
    const Verdict verdict = judge(departure, pull, now_.weights[index]);
    departure.chances = verdict.chances;
    departure.variance -= departure.ripple;
    departure.doubt = std::max(1 / now_.weights[index] - departure.variance, 0.0);
    for (std::size_t row = 0; row < freedom; ++row) {
      for (std::size_t column = 0; column < freedom; ++column) {
        indecision_[row][column] += verdict.indecision * pull[row] * pull[column];
      }
    }
  }
}

}  // namespace ringstream::crystal
