#include "storage/frames/file_masks.hpp"

#include <algorithm>

#include "storage/frames/file_header.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::frames {
namespace {

/// `pixel_mask`, or `pixel_mask_2` and so on.
bool is_mask_name(std::string_view name) {
  constexpr std::string_view numbered = "pixel_mask_";
  return name == "pixel_mask" || (name.starts_with(numbered) && name.size() > numbered.size() &&
                                  name.find_first_not_of("0123456789", numbered.size()) == std::string_view::npos);
}

/// Writers with a fixed template leave an empty field or a single zero where there is no mask.
bool is_mask_placeholder(hdf5::Id field) {
  if (!hdf5::is_dataset(field)) return false;
  const std::vector<std::size_t> dims = hdf5::dataset_shape(field);
  if (std::ranges::count(dims, 0) > 0) return true;
  return std::ranges::count(dims, 1) == std::ssize(dims) && hdf5::read_numbers(field) == std::vector{0.0};
}

/// Gathers the masks of one channel.
class ChannelMasks {
 public:
  ChannelMasks(const MetadataFields& fields, std::size_t channel) : fields_(fields), channel_(channel) {}

  void read_group(const std::string& group, std::uint64_t bits) {
    for (const std::string& name : hdf5::member_names(fields_.open(group))) {
      try {
        if (is_mask_name(name)) read(hdf5::join_path(group, name), bits);
      } catch (const Error& error) {
        failure = error.what();
      }
    }
  }

  std::shared_ptr<Mask> fixed;
  std::vector<MaskField> changing;
  /// Why a mask could not be used.
  std::string failure;

 private:
  void read(const std::string& path, std::uint64_t bits) {
    if (is_mask_placeholder(fields_.open(path))) return;
    const Shape shape = fields_.context().layout.shape;
    MaskField mask{.field = PixelField(fields_.context(), path), .bits = bits};
    if (!mask.field.has_each_pixel() && shape.pixels() > 1)
      throw InputError("{} is not an image of {}", path, to_string(shape));
    if (mask.field.has_each_frame()) return changing.push_back(std::move(mask));
    auto sum = fixed ? fixed : std::make_shared<Mask>(shape);
    mask.add_to(*sum, 0, channel_);
    fixed = std::move(sum);
  }

  const MetadataFields& fields_;
  std::size_t channel_;
};

}  // namespace

void MaskField::add_to(Mask& mask, std::uint64_t frame, std::size_t channel) const {
  const std::vector<double> codes = field.read(frame, channel, 1);
  for (std::size_t pixel = 0; pixel < codes.size(); ++pixel) {
    const bool is_bit_field = codes[pixel] > -0x1p32 && codes[pixel] < 0x1p32;
    if (!is_bit_field || (static_cast<std::uint64_t>(static_cast<std::int64_t>(codes[pixel])) & bits) != 0) {
      mask.values[pixel] = 1;
    }
  }
}

std::vector<std::vector<MaskField>> read_masks(const MetadataFields& fields, SeriesHeader& header) {
  const std::string& detector = fields.context().detector;
  const bool marks_bad_pixels = header.mask_applied == true && header.mask_to_zero != true;
  const bool written_by_dectris = header.detector.starts_with("Dectris") || header.detector.starts_with("DECTRIS");
  std::vector<std::vector<MaskField>> changing;
  for (const std::string& name : fields.context().layout.channels) {
    ChannelMasks masks(fields, header.channels.size());
    if (!detector.empty()) {
      // NeXus keeps the upper bits for remarks, such as "virtual pixel". DECTRIS rejects on any bit.
      masks.read_group(fmt::format("{}/{}_channel", detector, name), ~0ULL);
      masks.read_group(detector + "/detectorSpecific", ~0ULL);
      masks.read_group(detector, written_by_dectris ? ~0ULL : 0xffffU);
    }
    if (!masks.failure.empty() && marks_bad_pixels) {
      fields.warn(fmt::format("the detector's mask is not used, but it has marked its bad pixels: {}", masks.failure));
    } else if (!masks.failure.empty()) {
      header.doubts[doubt::mask] = fmt::format("the detector's mask cannot be used: {}", masks.failure);
    }
    header.channels.push_back({.name = name, .mask = std::move(masks.fixed)});
    changing.push_back(std::move(masks.changing));
  }
  if (std::ranges::none_of(changing, &std::vector<MaskField>::empty)) {
    // They are marked as each frame is read.
    header.mask_applied = true;
    header.mask_to_zero = false;
  } else if (header.mask_applied == false && !is_by_dectris(header)) {
    // Of other detectors this may only say that they have no mask.
    header.mask_applied.reset();
  }
  return changing;
}

}  // namespace ringstream::frames
