#include <algorithm>
#include <set>

#include "storage/frames/frame_values.hpp"
#include "storage/frames/layout.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::frames {
namespace {

/// Four thresholds and a difference. A longer dimension without names counts frames.
constexpr std::size_t most_unnamed_channels = 5;

std::string threshold_name(double number) { return fmt::format("threshold_{}", number); }

std::uint64_t size_of_field(hdf5::Id file, const std::string& path) {
  const hdf5::Handle field = hdf5::try_open(file, path);
  if (!hdf5::is_dataset(field)) return 0;
  std::uint64_t size = 1;
  for (const std::size_t extent : hdf5::dataset_shape(field)) size *= extent;
  return size;
}

/// Whether the dimension before the rows is one of thresholds, by what else the file says of its frames.
bool has_threshold_axis(hdf5::Id file, const Layout& layout, const hdf5::Dataset& dataset) {
  const std::vector<std::size_t>& dims = dataset.shape();
  const std::size_t length = dims.size() < 3 ? 0 : dims[dims.size() - 3];
  if (length < 2 || length > most_unnamed_channels) return false;
  // areaDetector states the rank of what it took at one time.
  if (const auto rank = hdf5::number_attribute(dataset.id(), "NDArrayNumDims")) return *rank == 3;
  if (dims.size() == 3) return false;

  const auto axes = hdf5::read_texts(hdf5::try_open_attribute(hdf5::try_open(file, layout.group), "axes"));
  if (axes.size() == dims.size() &&
      (axes[dims.size() - 3] == "channel" || axes[dims.size() - 3].starts_with("thresh"))) {
    return true;
  }
  const std::string instrument = layout.entry() + "/instrument";
  const std::uint64_t frames = dataset.size() / layout.shape.pixels() / length;
  return size_of_field(file, instrument + "/NDAttributes/NDArrayUniqueId") == frames ||
         size_of_field(file, layout.group + "/channel") == length ||
         size_of_field(file, instrument + "/detector/threshold_energy") == length;
}

/// ADEiger hands each threshold on as an image of its own. A frame starts where the number does not rise.
void sort_by_threshold(const std::vector<double>& numbers, Layout& layout) {
  if (!std::ranges::all_of(numbers, [](double number) { return number >= 0; })) return;
  const std::set<double> present(numbers.begin(), numbers.end());
  if (present.size() < 2 || present.size() > most_unnamed_channels) return;
  layout.channels.clear();
  for (const double number : present) layout.channels.push_back(threshold_name(number));
  for (std::size_t image = 0; image < numbers.size(); ++image) {
    if (image == 0 || numbers[image] <= numbers[image - 1]) layout.images.resize(layout.images.size() + present.size());
    const auto later_channels = static_cast<std::size_t>(std::distance(present.find(numbers[image]), present.end()));
    layout.images[layout.images.size() - later_channels] = image;
  }
}

}  // namespace

void find_channels(hdf5::Id file, const hdf5::Dataset& dataset, const std::shared_ptr<hdf5::SourceTracer>& tracer,
                   Layout& layout) {
  const std::vector<std::size_t>& dims = dataset.shape();
  const auto names = hdf5::read_texts(hdf5::try_open(file, hdf5::join_path(layout.group, "channel")));
  const std::string thresholds = layout.entry() + "/instrument/NDAttributes/ThresholdNumber";
  if (dims.size() == 4 && !names.empty() && names.size() == dims[1]) {
    layout.channels = names;
  } else if (has_threshold_axis(file, layout, dataset)) {
    layout.channels.clear();
    for (std::size_t number = 1; number <= dims[dims.size() - 3]; ++number) {
      layout.channels.push_back(threshold_name(static_cast<double>(number)));
    }
  } else if (layout.path != layout.group && size_of_field(file, thresholds) == dataset.size() / layout.shape.pixels()) {
    sort_by_threshold(read_all_values(tracer, hdf5::file_name_of(file), thresholds), layout);
  }
}

}  // namespace ringstream::frames
