#include <algorithm>
#include <functional>

#include "storage/frames/layout.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::frames {
namespace {

using hdf5::FoundDataset;

/// A detector's own tables have rows and columns too, and so have those that areaDetector keeps about each frame.
bool is_detector_table(const std::string& path) {
  const std::string name = hdf5::last_name(path);
  const auto is_below = [&](const char* group) { return path.find(group) != std::string::npos; };
  return is_below("/detectorSpecific/") || is_below("/NDAttributes/") || is_below("/instrument/performance/") ||
         name.ends_with("mask") || name.starts_with("pixel_mask") || name.starts_with("flatfield") ||
         name.starts_with("countrate_");
}

/// What DECTRIS and NXmx prescribe, even if the link to it dangles.
std::optional<std::string> standard_frames(hdf5::Id file, std::string group) {
  if (hdf5::is_group(hdf5::try_open(file, hdf5::join_path(group, "data")))) group = hdf5::join_path(group, "data");
  std::string data = hdf5::join_path(group, "data");
  if (hdf5::has_link(file, data)) {
    const hdf5::Handle object = hdf5::try_open(file, data);
    if (!object.valid() || (hdf5::is_dataset(object) && hdf5::dataset_shape(object).size() >= 3)) return data;
  }
  return numbered_links(file, group).empty() ? std::nullopt : std::optional(group);
}

std::string search_for_frames(hdf5::Id file, const std::string& name, const std::string& group) {
  auto [found, broken, not_numbers, too_flat] = hdf5::survey_datasets(file, group);
  std::erase_if(found, [](const FoundDataset& dataset) { return is_detector_table(dataset.path); });
  const auto is_stack = [](const FoundDataset& dataset) { return dataset.shape.size() > 2; };
  if (std::any_of(found.begin(), found.end(), is_stack)) std::erase_if(found, std::not_fn(is_stack));

  if (found.empty()) {
    throw InputError(
        "{}: no frames in {}; expected a dataset of numbers with two or more dimensions, and found {} that do not hold "
        "numbers and {} with fewer dimensions{}",
        name, group, not_numbers, too_flat, broken.empty() ? "" : ". " + hdf5::why_not_opened(file, broken.front()));
  }
  // A scan's detector whose link dangles, or a dataset too new to open, is as likely to be meant as what was found.
  for (const std::string& path : broken) {
    const bool is_measurement = hdf5::last_name(hdf5::parent_path(path)) == "measurement";
    if (is_measurement || !hdf5::is_symbolic_link(file, path)) found.push_back({path, {}});
  }
  // A single frame at the standard path.
  const auto is_standard = [](const FoundDataset& dataset) { return dataset.path == "/entry/data/data"; };
  const auto is_of_entry = [](const FoundDataset& dataset) { return dataset.path.starts_with("/entry/"); };
  if (std::ranges::any_of(found, is_standard) && std::ranges::all_of(found, is_of_entry)) return "/entry/data/data";
  if (found.size() == 1) return found.front().path;
  throw InputError("{} holds several datasets that could be the frames; choose one:{}", name,
                   hdf5::list_datasets(name, found));
}

}  // namespace

std::vector<std::string> numbered_links(hdf5::Id file, const std::string& group) {
  std::vector<std::string> names = hdf5::member_names(hdf5::try_open(file, group));
  std::erase_if(names, [](const std::string& name) {
    return name.size() != 11 || !name.starts_with("data_") ||
           name.find_first_not_of("0123456789", 5) != std::string::npos;
  });
  return names;
}

std::string find_frames(hdf5::Id file, const hdf5::Location& location) {
  std::string group = location.path.empty() ? "/" : location.path;
  if (!hdf5::is_group(hdf5::try_open(file, group))) {
    if (hdf5::has_link(file, group)) return group;
    const std::string cause = hdf5::why_not_opened(file, group);
    const std::string others = hdf5::list_datasets(location.file, hdf5::survey_datasets(file, "/").datasets);
    throw InputError("{}: {}{}{}", location.file, cause, others.empty() ? "" : ". It holds:", others);
  }
  if (group == "/") {
    std::vector<std::string> entries = hdf5::member_names(file);
    std::erase_if(entries, [](const std::string& name) { return !name.starts_with("entry"); });
    if (entries.size() > 1) return search_for_frames(file, location.file, group);
  }
  const auto standard = standard_frames(file, group == "/" && hdf5::has_link(file, "entry") ? "/entry" : group);
  // Only a standard path settles it: a bare /data may have peers.
  const bool settled = standard && (group != "/" || standard->starts_with("/entry"));
  return settled ? *standard : search_for_frames(file, location.file, group);
}

}  // namespace ringstream::frames
