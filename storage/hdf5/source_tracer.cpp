#include "storage/hdf5/source_tracer.hpp"

#include <hdf5.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "storage/hdf5/input_file.hpp"
#include "storage/hdf5/missing_data.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::hdf5 {

struct SourceTracer::Mapping {
  std::size_t order = 0;
  Selection target;
  std::string file;
  std::string path;
  Handle source_space;
  /// Each repeat of the target has a source of its own, whose name has the number.
  bool numbered = false;
  /// The furthest end of this mapping and all that start before it.
  std::uint64_t reach = 0;
  /// Where `file` was found, once that is known.
  std::string found;
  /// `source_space` in a source of that shape.
  std::optional<Selection> source;
  std::vector<std::size_t> source_shape;

  const Selection& selection_in(const Dataset& dataset);
};

struct SourceTracer::Node {
  std::shared_ptr<const Dataset> dataset;
  std::string file;
  /// In order of their first element.
  std::vector<Mapping> mappings;

  void read_mappings();
};

namespace {

namespace fs = std::filesystem;
using Reason = MissingData::Reason;

constexpr std::size_t max_open_sources = 64;
constexpr int max_virtual_depth = 8;

std::string mapping_text(ssize_t (*get)(hid_t, size_t, char*, size_t), Id creation, std::size_t index) {
  std::string text(static_cast<std::size_t>(check(get(creation, index, nullptr, 0), "cannot read a mapping")), '\0');
  get(creation, index, text.data(), text.size() + 1);
  return text;
}

std::string fill_in_number(const std::string& pattern, std::uint64_t repeat) {
  std::string text;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern.compare(at, 2, "%b") == 0) {
      text += std::to_string(repeat);
      ++at;
    } else {
      text += pattern[at];
      if (pattern.compare(at, 2, "%%") == 0) ++at;
    }
  }
  return text;
}

/// Where HDF5 would look: as named if absolute, under HDF5_VDS_PREFIX, beside the virtual file, in the working folder.
std::string find_source_file(const std::string& name, const std::string& virtual_file) {
  if (name == ".") return virtual_file;
  std::error_code ignored;
  fs::path wanted(name);
  if (wanted.is_absolute()) {
    if (fs::exists(wanted, ignored)) return name;
    wanted = wanted.filename();
  }
  const fs::path beside = fs::path(virtual_file).parent_path();
  std::vector<fs::path> folders;
  const char* prefixes = std::getenv("HDF5_VDS_PREFIX");
  for (std::string rest = prefixes != nullptr ? prefixes : ""; !rest.empty();) {
    std::string folder = rest.substr(0, rest.find(':'));
    rest.erase(0, folder.size() + 1);
    if (folder.starts_with("${ORIGIN}")) folder.replace(0, 9, beside.empty() ? "./" : beside.string() + "/");
    folders.emplace_back(folder);
  }
  folders.insert(folders.end(), {beside, fs::canonical(virtual_file, ignored).parent_path(), fs::path()});
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / wanted, ignored)) return folder / wanted;
  }
  return beside / name;
}

}  // namespace

void SourceTracer::Node::read_mappings() {
  const Handle creation = own(H5Dget_create_plist(dataset->id()), "cannot read its layout");
  std::size_t count = 0;
  check(H5Pget_virtual_count(creation, &count), "cannot read its mappings");
  for (std::size_t index = 0; index < count; ++index) {
    mappings.push_back({
        .order = index,
        .target = Selection(own(H5Pget_virtual_vspace(creation, index), "cannot read a mapping"), dataset->shape()),
        .file = mapping_text(H5Pget_virtual_filename, creation, index),
        .path = mapping_text(H5Pget_virtual_dsetname, creation, index),
        .source_space = own(H5Pget_virtual_srcspace(creation, index), "cannot read a mapping"),
    });
    Mapping& added = mappings.back();
    added.numbered =
        fill_in_number(added.file + '/' + added.path, 0) != fill_in_number(added.file + '/' + added.path, 1);
    if (added.numbered && !added.target.endless())
      throw Failure("numbered sources must follow each other along its first dimension");
  }
  std::sort(mappings.begin(), mappings.end(), [](const Mapping& left, const Mapping& right) {
    return left.target.span().start < right.target.span().start;
  });
  std::uint64_t reach = 0;
  for (Mapping& mapping : mappings) mapping.reach = reach = std::max(reach, mapping.target.span().end());
}

const Selection& SourceTracer::Mapping::selection_in(const Dataset& dataset) {
  if (source && source_shape == dataset.shape()) return *source;
  try {
    Selection selection(source_space, dataset.shape());
    const std::uint64_t wanted = numbered ? target.period() : target.size();
    // A scan that was cut short leaves its last source with fewer frames than were mapped.
    const bool same_frames = dataset.size() == 0 || selection.slice_size() == target.slice_size();
    if (selection.size() != wanted && !selection.endless() && !same_frames) {
      throw Failure("it is {}, and {} elements are mapped from it", shape_text(dataset.shape()), wanted);
    }
    source_shape = dataset.shape();
    return source.emplace(std::move(selection));
  } catch (const Failure& failure) {
    throw MissingData(Reason::unreadable,
                      fmt::format("the source {} does not fit: {}", dataset.name(), failure.what()));
  }
}

std::shared_ptr<SourceTracer::Node> SourceTracer::open(const std::string& file, const std::string& path) {
  const Lock lock;
  const auto [entry, is_new] = cache_.try_emplace({file, path});
  Cached& cached = entry->second;
  cached.last_use = ++uses_;
  if (is_new) {
    try {
      files_.insert(file);
      auto node = std::make_shared<Node>();
      node->dataset = std::make_shared<Dataset>(open_input_file(file), path);
      node->file = file_name_of(node->dataset->id());
      files_.insert(node->file);
      for (const ExternalStorage::Part& part : node->dataset->external().parts()) files_.insert(part.file);
      if (node->dataset->is_virtual()) node->read_mappings();
      cached.node = std::move(node);
    } catch (const InputError& error) {
      cached.failure = error.what();
    } catch (const Failure& failure) {
      cached.failure = fmt::format("{}::{}: {}", file, path, failure.what());
    }
    if (cache_.size() > max_open_sources) {
      cache_.erase(std::min_element(cache_.begin(), cache_.end(), [](const auto& left, const auto& right) {
        return left.second.last_use < right.second.last_use;
      }));
    }
  }
  if (!cached.node) throw InputError("{}", cached.failure);
  return cached.node;
}

const Dataset& SourceTracer::dataset_of(const Node& node) { return *node.dataset; }

std::vector<std::uint64_t> SourceTracer::mapping_starts(const Node& node) {
  std::vector<std::uint64_t> starts;
  starts.reserve(node.mappings.size());
  for (const Mapping& mapping : node.mappings) starts.push_back(mapping.target.span().start);
  return starts;
}

std::shared_ptr<SourceTracer::Node> SourceTracer::open_source(const Node& node, Mapping& mapping,
                                                              std::uint64_t repeat) {
  if (mapping.found.empty() || mapping.numbered) {
    mapping.found = find_source_file(fill_in_number(mapping.file, repeat), node.file);
  }
  try {
    return open(mapping.found, fill_in_number(mapping.path, repeat));
  } catch (const InputError& error) {
    throw MissingData(Reason::missing_source,
                      fmt::format("a source of the virtual dataset is missing: {}", error.what()));
  }
}

std::vector<Piece> SourceTracer::trace(Node& node, Run elements) {
  const Lock lock;
  std::vector<Piece> pieces;
  follow(node, elements, 0, 0, pieces);
  return pieces;
}

void SourceTracer::follow(Node& node, Run elements, std::uint64_t place, int depth, std::vector<Piece>& pieces) {
  if (elements.start > node.dataset->size() || elements.count > node.dataset->size() - elements.start) {
    throw MissingData(Reason::unwritten, fmt::format("{} ends early: it is only {}", node.dataset->name(),
                                                     shape_text(node.dataset->shape())));
  }
  if (!node.dataset->is_virtual()) {
    Piece* last = pieces.empty() ? nullptr : &pieces.back();
    if (last != nullptr && last->dataset == node.dataset && last->elements.end() == elements.start &&
        last->place + last->elements.count == place) {
      last->elements.count += elements.count;
    } else {
      pieces.push_back({node.dataset, elements, place});
    }
    return;
  }
  if (depth == max_virtual_depth) {
    throw MissingData(Reason::unreadable,
                      fmt::format("the sources of {} lead round in a circle", node.dataset->name()));
  }

  std::vector<Mapping*> near;
  auto mapping = std::partition_point(node.mappings.begin(), node.mappings.end(),
                                      [&](const Mapping& other) { return other.reach <= elements.start; });
  for (; mapping != node.mappings.end() && mapping->target.span().start < elements.end(); ++mapping)
    near.push_back(&*mapping);
  std::sort(near.begin(), near.end(),
            [](const Mapping* left, const Mapping* right) { return left->order < right->order; });
  for (Mapping* each : near) follow_mapping(node, *each, elements, place, depth, pieces);
}

void SourceTracer::follow_mapping(const Node& node, Mapping& mapping, Run elements, std::uint64_t place, int depth,
                                  std::vector<Piece>& pieces) {
  const std::uint64_t end = mapping.target.count_before(elements.end());
  const std::uint64_t period = mapping.numbered ? mapping.target.period() : mapping.target.size();
  std::shared_ptr<Node> source;
  for (std::uint64_t rank = mapping.target.count_before(elements.start); rank < end;) {
    if (!source || rank % period == 0) source = open_source(node, mapping, rank / period);
    const Selection& selected = mapping.selection_in(*source->dataset);
    const Run here = mapping.target.run_at(rank);
    const Run there =
        rank % period < selected.size() ? selected.run_at(rank % period) : Run{source->dataset->size(), 1};
    const std::uint64_t count = std::min({here.count, there.count, end - rank, period - rank % period});
    follow(*source, {there.start, count}, place + (here.start - elements.start), depth + 1, pieces);
    rank += count;
  }
}

std::set<std::string> SourceTracer::opened_files() const {
  const Lock lock;
  return files_;
}

}  // namespace ringstream::hdf5
