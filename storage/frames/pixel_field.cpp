#include "storage/frames/pixel_field.hpp"

#include "storage/hdf5/assemble.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::frames {

PixelField::PixelField(const FileContext& context, const std::string& path)
    : tracer_(context.tracer), node_(tracer_->open(hdf5::file_name_of(context.file), path)) {
  const Layout& layout = context.layout;
  const hdf5::Dataset& dataset = hdf5::SourceTracer::dataset_of(*node_);
  const std::vector<std::size_t>& dims = dataset.shape();
  const bool is_image =
      dims.size() >= 2 && Shape{.rows = dims[dims.size() - 2], .columns = dims.back()} == layout.shape;
  if (is_image) numbers_ = layout.shape.pixels();
  const std::uint64_t count = dataset.size() / numbers_;
  const std::size_t channels = layout.channels.size();
  if (count == 1) return;
  if (layout.has_one_for_each_frame(count)) {
    frame_step_ = 1;
  } else if (count == channels) {
    channel_step_ = 1;
  } else if (count % channels == 0 && layout.has_one_for_each_frame(count / channels)) {
    frame_step_ = channels;
    channel_step_ = 1;
  } else {
    throw InputError("{} is {}; expected {}, once or for each of the {} frames", dataset.name(), hdf5::shape_text(dims),
                     to_string(layout.shape), layout.size());
  }
}

std::vector<double> PixelField::read(std::uint64_t frame, std::size_t channel, double unmapped) const {
  std::vector<double> numbers(numbers_, unmapped);
  const auto pieces = tracer_->trace(*node_, {(frame * frame_step_ + channel * channel_step_) * numbers_, numbers_});
  hdf5::assemble(pieces, hdf5::Unwritten::is_fill_value, hdf5::convert_to_double, DataType::float64,
                 std::as_writable_bytes(std::span(numbers)));
  return numbers;
}

}  // namespace ringstream::frames
