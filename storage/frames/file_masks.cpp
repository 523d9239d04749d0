#include <algorithm>

#include "storage/frames/file_header.hpp"
#include "storage/hdf5/assemble.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::frames {
namespace {

std::shared_ptr<const Mask> read_pixel_mask(const FileContext& context, const std::string& path, std::uint64_t bits) {
  const Shape shape = context.layout.shape;
  hdf5::SourceTracer& tracer = *context.tracer;
  const auto node = tracer.open(hdf5::file_name_of(context.file), path);
  const hdf5::Dataset& dataset = hdf5::SourceTracer::dataset_of(*node);
  if (dataset.size() != shape.pixels() || dataset.shape().size() < 2 || dataset.shape().back() != shape.columns) {
    throw InputError("{} is {}; expected {}", dataset.name(), hdf5::shape_text(dataset.shape()), to_string(shape));
  }
  const auto pieces = tracer.trace(*node, {0, dataset.size()});
  std::vector<double> codes(shape.pixels(), 1.0);
  hdf5::assemble(pieces, hdf5::Unwritten::is_fill_value, hdf5::convert_to_double, DataType::float64,
                 std::as_writable_bytes(std::span(codes)));
  auto mask = std::make_shared<Mask>(shape);
  std::transform(codes.begin(), codes.end(), mask->values.begin(), [bits](double code) {
    const bool is_bit_field = code > -0x1p32 && code < 0x1p32;
    return !is_bit_field || (static_cast<std::uint64_t>(static_cast<std::int64_t>(code)) & bits) != 0;
  });
  return mask;
}

}  // namespace

std::vector<ChannelHeader> read_channels(const FileContext& context, std::vector<std::string>& warnings) {
  const std::string& detector = context.detector;
  const std::string description = hdf5::read_text(context.file, detector + "/description").value_or("");
  const bool is_dectris = description.starts_with("Dectris") || description.starts_with("DECTRIS");
  std::vector<ChannelHeader> channels;
  for (const std::string& name : context.layout.channels) {
    ChannelHeader& channel = channels.emplace_back(ChannelHeader{.name = name});
    for (const std::string& group :
         {fmt::format("{}/{}_channel", detector, name), detector + "/detectorSpecific", detector}) {
      const std::string path = group + "/pixel_mask";
      if (detector.empty() || channel.mask || !hdf5::has_link(context.file, path)) continue;
      try {
        // NeXus keeps the upper bits for remarks, such as "virtual pixel". DECTRIS rejects on any bit.
        channel.mask = read_pixel_mask(context, path, is_dectris || group != detector ? ~0ULL : 0xffffU);
      } catch (const Error& error) {
        warnings.push_back(fmt::format("the detector's mask is not used: {}", error.what()));
      }
    }
  }
  return channels;
}

}  // namespace ringstream::frames
