#include "products/crystal/phase.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <complex>
#include <map>
#include <numbers>

#include "core/errors.hpp"

namespace ringstream::crystal {
namespace {

using Miller = std::array<int, 3>;
constexpr double cell_degree = std::numbers::pi / 180;

template <typename One, typename Other>
double triple_dot(const One& one, const Other& other) {
  return 1.0 * one[0] * other[0] + 1.0 * one[1] * other[1] + 1.0 * one[2] * other[2];
}

/// A row times a matrix.
template <typename Row, typename Square>
typename Square::value_type row_times(const Row& row, const Square& matrix) {
  typename Square::value_type product{};
  for (std::size_t entry = 0; entry < 9; ++entry) product[entry % 3] += row[entry / 3] * matrix[entry / 3][entry % 3];
  return product;
}

/// outer · inner · outerᵀ
template <typename Square>
Matrix sandwiched(const Square& outer, const Matrix& inner) {
  Matrix product{};
  for (std::size_t entry = 0; entry < 9; ++entry) {
    product[entry / 3][entry % 3] = triple_dot(row_times(outer[entry / 3], inner), outer[entry % 3]);
  }
  return product;
}

double metric_cofactor(const Matrix& of, std::size_t row, std::size_t column) {
  return of[(row + 1) % 3][(column + 1) % 3] * of[(row + 2) % 3][(column + 2) % 3] -
         of[(row + 1) % 3][(column + 2) % 3] * of[(row + 2) % 3][(column + 1) % 3];
}

double metric_determinant(const Matrix& of) {
  return triple_dot(of[0], std::array{metric_cofactor(of, 0, 0), metric_cofactor(of, 0, 1), metric_cofactor(of, 0, 2)});
}

Matrix inverse_metric(const Matrix& of) {
  const double determinant = metric_determinant(of);
  Matrix inverse{};
  for (std::size_t entry = 0; entry < 9; ++entry) {
    inverse[entry / 3][entry % 3] = metric_cofactor(of, entry % 3, entry / 3) / determinant;
  }
  return inverse;
}

Matrix reciprocal_metric(const Cell& cell) {
  Matrix metric{};
  bool possible = true;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::size_t next = (axis + 1) % 3;
    const std::size_t last = (axis + 2) % 3;
    metric[axis][axis] = cell[axis] * cell[axis];
    metric[next][last] = metric[last][next] = cell[next] * cell[last] * std::cos(cell[axis + 3] * cell_degree);
    possible = possible && cell[axis] >= 1 && cell[axis] <= 1e4 && cell[axis + 3] > 0 && cell[axis + 3] < 180;
  }
  if (!possible || !(metric_determinant(metric) > 1e-4 * metric[0][0] * metric[1][1] * metric[2][2])) {
    throw InputError(
        "{:g} is no cell; expected lengths from 1 to 10000 angstroms, and angles in degrees that span a "
        "volume",
        fmt::join(cell, ", "));
  }
  return inverse_metric(metric);
}

bool keeps_metric(const Rotation& rotation, const Matrix& metric, double tolerance) {
  const Matrix turned = sandwiched(rotation, metric);
  for (std::size_t entry = 0; entry < 9; ++entry) {
    const std::size_t row = entry / 3;
    const std::size_t column = entry % 3;
    const double room = tolerance * std::sqrt(metric[row][row] * metric[column][column]);
    if (std::abs(turned[row][column] - metric[row][column]) > room) return false;
  }
  return true;
}

std::vector<Site> atoms_of_cell(const Structure& structure) {
  // More would take seconds, and say little: such a cell's lines are all there.
  constexpr std::size_t most_atoms = 3000;
  std::vector<Site> atoms;
  for (const Site& site : structure.sites) {
    const std::size_t first = atoms.size();
    for (const Operation& operation : structure.operations) {
      Site image = site;
      for (std::size_t axis = 0; axis < 3; ++axis) {
        image.position[axis] = triple_dot(operation.rotation[axis], site.position) + operation.translation[axis];
      }
      const auto is_it = [&](const Site& other) {
        return std::ranges::equal(image.position, other.position,
                                  [](double a, double b) { return std::abs(std::remainder(a - b, 1)) < 2e-3; });
      };
      if (std::ranges::none_of(std::span(atoms).subspan(first), is_it)) atoms.push_back(image);
    }
    if (atoms.size() > most_atoms) return {};
  }
  return atoms;
}

/// |F|, with a usual thermal motion.
double amplitude_of(const Miller& indices, double square, std::span<const Site> atoms) {
  std::complex<double> sum;
  const Site* like = nullptr;
  double form = 0;
  for (const Site& atom : atoms) {
    if (like == nullptr || like->form != atom.form) {
      like = &atom;
      form = atom.form[8];
      for (std::size_t term = 0; term < 4; ++term)
        form += atom.form[term] * std::exp(-atom.form[term + 4] * square / 4);
    }
    sum += atom.occupancy * form * std::polar(1.0, 2 * std::numbers::pi * triple_dot(indices, atom.position));
  }
  return std::abs(sum) * std::exp(-0.7 * square / 4);
}

/// The rotations that keep the cell and the intensities. Many programs write any structure in P1.
std::vector<Rotation> hidden_rotations(const Matrix& metric, std::span<const Site> atoms) {
  const auto amplitude = [&](const Miller& indices) { return amplitude_of(indices, 0, atoms); };
  const double room = 2e-3 * amplitude({0, 0, 0});
  std::vector<Rotation> rotations;
  for (int code = 0; code < 19683; ++code) {
    Rotation rotation{};
    for (int entry = 0, rest = code; entry < 9; ++entry, rest /= 3) rotation[entry / 3][entry % 3] = rest % 3 - 1;
    bool keeps = keeps_metric(rotation, metric, 2e-4);
    for (int index = 0; keeps && index < 7 * 7 * 5; ++index) {
      const Miller indices{index % 7 - 3, index / 7 % 7 - 3, index / 49};
      keeps = std::abs(amplitude(indices) - amplitude(row_times(indices, rotation))) <= room;
    }
    if (keeps) rotations.push_back(rotation);
  }
  return rotations;
}

bool is_extinct(const Miller& indices, std::span<const Operation> operations) {
  return std::ranges::any_of(operations, [&](const Operation& operation) {
    const double turns = triple_dot(indices, operation.translation);
    return std::abs(turns - std::round(turns)) > 1e-3 && row_times(indices, operation.rotation) == indices;
  });
}

void add_zones(const Miller& indices, Line& line) {
  // One of each opposite pair of the axes whose numbers are -1, 0 and 1.
  for (int zone = 0; zone < 13; ++zone) {
    const auto plane = static_cast<int>(triple_dot(indices, Miller{zone % 3 - 1, zone / 3 % 3 - 1, zone / 9 - 1}));
    if (plane == 0) line.zones |= 1U << zone;
    if (plane % 3 == 0) line.thirds |= 1U << zone;
  }
}

/// Tables name a line by the reflection with the fewest negative indices, and then the highest first.
void prefer_indices(const Miller& indices, Line& line) {
  const auto rank = [](const auto& of) {
    return std::pair(std::ranges::count_if(of, [](int index) { return index >= 0; }), of);
  };
  for (const int sign : {1, -1}) {
    decltype(line.indices) other{};
    std::ranges::transform(indices, other.begin(), [&](int index) { return static_cast<std::int16_t>(sign * index); });
    if (line.indices == decltype(other){} || rank(other) > rank(line.indices)) line.indices = other;
  }
}

/// Appends what is new in the tensor, with a norm of 1, to those, which are orthonormal.
void add_orthogonal_tensor(Matrix tensor, std::vector<Matrix>& tensors) {
  const auto overlap = [](const Matrix& a, const Matrix& b) {
    return triple_dot(a[0], b[0]) + triple_dot(a[1], b[1]) + triple_dot(a[2], b[2]);
  };
  for (const Matrix& other : tensors) {
    const double share = overlap(tensor, other);
    for (std::size_t entry = 0; entry < 9; ++entry) tensor[entry / 3][entry % 3] -= share * other[entry / 3][entry % 3];
  }
  const double norm = std::sqrt(overlap(tensor, tensor));
  if (norm < 1e-5) return;
  for (std::size_t entry = 0; entry < 9; ++entry) tensor[entry / 3][entry % 3] /= norm;
  tensors.push_back(tensor);
}

}  // namespace

Phase::Phase(const Structure& structure) {
  Matrix metric = reciprocal_metric(structure.cell);
  const std::vector<Site> atoms = atoms_of_cell(structure);
  knows_atoms_ = amplitude_of({0, 0, 0}, 0, atoms) > 0;
  std::vector<Rotation> rotations;
  for (const Operation& operation : structure.operations) {
    if (std::ranges::count(rotations, operation.rotation) == 0) rotations.push_back(operation.rotation);
    if (keeps_metric(operation.rotation, metric, 4e-3)) continue;
    throw InputError(
        "the cell {:g} does not have the symmetry of its space group; for other axes than the usual ones, "
        "give the whole symbol, such as P1121/a or R-3m:R",
        fmt::join(structure.cell, ", "));
  }
  if (rotations.size() == 1 && knows_atoms_) rotations = hidden_rotations(metric, atoms);
  // Each mean with its image takes the cell nearer to having the symmetry exactly.
  for (std::size_t round = 0; round < 60 * rotations.size(); ++round) {
    const Matrix turned = sandwiched(rotations[round % rotations.size()], metric);
    for (std::size_t entry = 0; entry < 9; ++entry) {
      metric[entry / 3][entry % 3] = (metric[entry / 3][entry % 3] + turned[entry / 3][entry % 3]) / 2;
    }
  }
  for (std::size_t row = 0; row < 3; ++row) {
    for (std::size_t column = 0; column <= row; ++column) {
      const double rest = metric[row][column] - triple_dot(axes_[row], axes_[column]);
      axes_[row][column] = row == column ? std::sqrt(rest) : rest / axes_[column][column];
    }
  }
  find_shapes(rotations);
  find_lines(structure.operations, knows_atoms_ ? std::span<const Site>(atoms) : std::span<const Site>());
}

void Phase::find_shapes(std::span<const Rotation> rotations) {
  // A strain is allowed if it moves equivalent reflections alike. These six tell any two tensors apart.
  constexpr Miller probes[] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {0, 1, 1}, {1, 0, 1}, {1, 1, 0}};
  const auto outer = [](const auto& one, const auto& less) {
    Matrix product{};
    for (std::size_t entry = 0; entry < 9; ++entry) {
      product[entry / 3][entry % 3] =
          (1.0 * one[entry / 3] * one[entry % 3] - 1.0 * less[entry / 3] * less[entry % 3]) / triple_dot(one, one);
    }
    return product;
  };
  constexpr Matrix even{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  std::vector<Matrix> tensors;
  add_orthogonal_tensor(even, tensors);
  for (const Rotation& rotation : rotations) {
    for (const Miller& probe : probes) {
      add_orthogonal_tensor(outer(row_times(probe, axes_), row_times(row_times(probe, rotation), axes_)), tensors);
    }
  }
  const auto taken = static_cast<std::ptrdiff_t>(tensors.size());
  for (const Miller& probe : probes) add_orthogonal_tensor(outer(probe, Miller{}), tensors);
  shapes_ = {even};
  shapes_.insert(shapes_.end(), tensors.begin() + taken, tensors.end());
}

void Phase::find_lines(std::span<const Operation> operations, std::span<const Site> atoms) {
  // Beyond so many reflections no powder pattern shows single lines.
  constexpr double most_reflections = 8000;
  const CellNumbers cell = numbers_at({});
  const double limit = std::min(3.0, std::cbrt(most_reflections * 1.5 / (std::numbers::pi * cell[6])));
  const auto reach = [&](std::size_t axis) { return static_cast<int>(limit * cell[axis]); };
  std::map<std::array<long long, 6>, Line> distinct;
  const auto add = [&](const Miller& indices) {
    const auto vector = row_times(indices, axes_);
    const double square = triple_dot(vector, vector);
    if (indices <= Miller{} || square > limit * limit || is_extinct(indices, operations)) return;
    Line line{.start = std::sqrt(square)};
    std::array<long long, 6> key{};
    for (std::size_t strain = 0; strain < shapes_.size(); ++strain) {
      line.response[strain] = triple_dot(row_times(vector, shapes_[strain]), vector) / square;
      key[strain] = std::llround(1e7 * std::numbers::inv_pi * line.response[strain] * square / (limit * limit));
    }
    // Without atoms, a usual fall of the form factor.
    const double amplitude = atoms.empty() ? 1 / (1 + 2 * square) : amplitude_of(indices, square, atoms);
    Line& whole = distinct.try_emplace(key, line).first->second;
    whole.strength += amplitude * amplitude / square;
    add_zones(indices, whole);
    prefer_indices(indices, whole);
  };
  for (int h = 0; h <= reach(0); ++h) {
    for (int k = -reach(1); k <= reach(1); ++k) {
      for (int l = -reach(2); l <= reach(2); ++l) add({h, k, l});
    }
  }
  // A line is negligible beside the strongest from half its position on.
  for (const auto& [key, line] : distinct) lines_.push_back(line);
  std::vector<double> strongest(lines_.size() + 1);
  for (std::size_t index = lines_.size(); index-- > 0;) {
    strongest[index] = std::max(strongest[index + 1], lines_[index].strength);
  }
  std::vector<Line> kept;
  std::size_t from = 0;
  for (const Line& line : lines_) {
    while (lines_[from].start < line.start / 2) ++from;
    if (atoms.empty() || line.strength > 5e-4 * strongest[from]) kept.push_back(line);
  }
  lines_ = std::move(kept);
}

CellNumbers Phase::numbers_at(const Strain& strain) const {
  Matrix stretch = shapes_.front();
  for (std::size_t index = 0; index < shapes_.size(); ++index) {
    for (std::size_t entry = 0; entry < 9; ++entry) {
      stretch[entry / 3][entry % 3] -= 2 * strain[index] * shapes_[index][entry / 3][entry % 3];
    }
  }
  const Matrix metric = inverse_metric(sandwiched(axes_, stretch));
  CellNumbers numbers{};
  for (std::size_t axis = 0; axis < 3; ++axis) numbers[axis] = std::sqrt(metric[axis][axis]);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::size_t next = (axis + 1) % 3;
    const std::size_t last = (axis + 2) % 3;
    numbers[axis + 3] = std::acos(metric[next][last] / (numbers[next] * numbers[last])) / cell_degree;
  }
  numbers[6] = std::sqrt(metric_determinant(metric));
  return numbers;
}

void Phase::describe(const Strain& strain, const Covariance& covariance, CellNumbers& values,
                     CellNumbers& sigmas) const {
  constexpr double step = 1e-5;
  values = numbers_at(strain);
  std::array<Strain, 7> slopes{};
  for (std::size_t index = 0; index < freedom(); ++index) {
    Strain moved = strain;
    moved[index] += step;
    const CellNumbers there = numbers_at(moved);
    for (std::size_t number = 0; number < 7; ++number) slopes[number][index] = (there[number] - values[number]) / step;
  }
  for (std::size_t number = 0; number < 7; ++number) {
    const Strain& slope = slopes[number];
    double variance = 0;
    for (std::size_t index = 0; index < freedom(); ++index) variance += slope[index] * dot(covariance[index], slope);
    const bool fixed = dot(slope, slope) < 1e-8;
    sigmas[number] = fixed ? 0 : std::sqrt(variance);
    if (fixed) values[number] = std::round(values[number] * 1e7) / 1e7;
    for (std::size_t earlier = number - number % 3; earlier < number; ++earlier) {
      if (std::abs(values[number] - values[earlier]) > 1e-12 * values[number]) continue;
      values[number] = values[earlier];
      sigmas[number] = sigmas[earlier];
    }
  }
}

}  // namespace ringstream::crystal
