#include "reduce/engine/checks.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "reduce/engine/spots.hpp"

namespace ringstream {
namespace {

void check_plan_image(std::string_view name, std::size_t pixels, Shape shape) {
  if (pixels != shape.pixels()) {
    throw InputError("the {} has {} pixels, but frames are {}", name, pixels, to_string(shape));
  }
}

void check_plan_matrix(const SparseMatrix& matrix, Shape shape) {
  check_plan_image("matrix", std::max<std::size_t>(matrix.first.size(), 1) - 1, shape);
  if (!std::is_sorted(matrix.first.begin(), matrix.first.end()) || matrix.first.back() > matrix.bin.size() ||
      matrix.bin.size() != matrix.weight.size()) {
    throw InputError("the matrix's offsets do not fit its {} bin numbers and {} weights", matrix.bin.size(),
                     matrix.weight.size());
  }
  for (const std::uint32_t bin : matrix.bin) {
    if (bin >= matrix.bins) throw InputError("the matrix names bin {}, but has {} bins", bin, matrix.bins);
  }
}

void check_spot_search(const SpotSearch& search) {
  if (search.box % 2 == 0 || search.box < 3 || search.box > largest_spot_box) {
    throw InputError("the box for spots is {} pixels wide; expected an odd number from 3 to {}", search.box,
                     largest_spot_box);
  }
  const bool is_in_range = search.threshold >= 0 && search.contrast >= 0 && search.gain > 0;
  if (!is_in_range) {
    throw InputError("spots need a gain above 0, and a threshold and a contrast of at least 0");
  }
}

}  // namespace

void check_shape(Shape shape) {
  if (shape.rows == 0 || shape.columns == 0 || shape.rows > max_frame_pixels / shape.columns) {
    throw InputError("frames are {}; expected 1 to {} pixels", to_string(shape), max_frame_pixels);
  }
}

void check_plan(const Plan& plan) {
  check_shape(plan.shape);
  check_plan_image("mask", plan.mask.values.size(), plan.shape);
  for (const Integration& integration : plan.integrations) {
    check_plan_matrix(*integration.matrix, plan.shape);
    if (integration.normalization) {
      check_plan_image("normalization", integration.normalization->values.size(), plan.shape);
    }
    if (integration.dark) check_plan_image("dark", integration.dark->values.size(), plan.shape);
    if (integration.extrema && !integration.linear()) {
      throw InputError("minimum and maximum cannot be combined with a filter or with azimuthal errors");
    }
  }
  for (const auto& search : plan.spot_searches) check_spot_search(*search);
}

void check_frames(const Plan& plan, const FrameFormat& format) {
  check_shape(format.shape);
  check_plan_image("mask", plan.mask.values.size(), plan.shape);
  if (format.shape != plan.shape) {
    throw InputError("frames are {}, but the reduction is for {}", to_string(format.shape), to_string(plan.shape));
  }
  if (!is_pixel_type(format.type)) {
    throw InputError("cannot reduce {} pixels; expected uint8, uint16, uint32, int16, int32 or float32",
                     name_of(format.type));
  }
}

void check_carrying(const Batch& raw, const Buffer& dense, DataType type, Memory memory) {
  check_shape(raw.format.shape);
  const std::size_t size = raw.chunks.size() * FrameFormat{raw.format.shape, type}.frame_bytes();
  if (!is_pixel_type(raw.format.type) || !is_pixel_type(type) || dense.size() != size ||
      (size != 0 && dense.memory() != memory)) {
    throw InputError("cannot carry the flags of {} frames of {} into {} bytes of {}", raw.chunks.size(),
                     name_of(raw.format.type), dense.size(), name_of(type));
  }
}

}  // namespace ringstream
