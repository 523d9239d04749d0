#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>

#include "bench/benchmark.hpp"
#include "reduce/recipe/recipe.hpp"
#include "simulate/synthetic.hpp"

namespace ringstream::bench {

enum class Task : std::uint8_t { pattern, pattern_cake_errors, sigma_clip, median };

/// A few distinct frames, their calibration in a temporary file, and the patterns that they must give.
class BenchWorkload {
 public:
  BenchWorkload(const std::string& workload, const Options& options);
  /// The same pixels, compressed another way.
  BenchWorkload(const BenchWorkload& original, Codec codec, std::size_t block_bytes);
  ~BenchWorkload();
  BenchWorkload(const BenchWorkload&) = delete;
  BenchWorkload& operator=(const BenchWorkload&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  /// What it was made from: a workload's name, or a file.
  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] const SyntheticFrames& frames() const { return frames_; }
  [[nodiscard]] double mean_chunk_bytes() const;

  /// The service's settings for a task.
  [[nodiscard]] nlohmann::json settings(Task task) const;
  [[nodiscard]] std::shared_ptr<const Plan> plan(Task task) const;

  /// Throws `Error` unless this is the 1D pattern of `frames().chunks[chunk]`, by a plain float64 calculation.
  void check_pattern(std::size_t chunk, std::span<const float> intensity) const;

 private:
  const Options& options_;
  std::string source_;
  std::string name_;
  SyntheticFrames frames_;
  std::filesystem::path poni_;
  std::shared_ptr<const Plan> pattern_plan_;
  std::vector<std::vector<float>> patterns_;
};

/// A linear integration of one chunk, in plain float64 loops.
std::vector<float> plain_intensity(const Plan& plan, const Integration& integration, const SyntheticFrames& frames,
                                   std::size_t chunk);

/// Throws `Error` unless they agree to 1e-6.
void check_intensity(std::span<const float> got, std::span<const float> expected);

}  // namespace ringstream::bench
