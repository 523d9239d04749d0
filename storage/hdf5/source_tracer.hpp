#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "storage/hdf5/dataset.hpp"

namespace ringstream::hdf5 {

/// Elements of a dataset that is not virtual, and their place among those that were asked for.
struct Piece {
  std::shared_ptr<const Dataset> dataset;
  Run elements;
  std::uint64_t place = 0;
};

/// Follows virtual datasets to where their elements are stored. HDF5 would do so too, but it cannot hand out their
/// chunks, and it fills in for a missing source without a word. Only a few sources are open at a time. Thread-safe.
class SourceTracer {
 public:
  /// A dataset, with its mappings if it is virtual.
  struct Node;

  /// Throws `InputError`.
  std::shared_ptr<Node> open(const std::string& file, const std::string& path);
  static const Dataset& dataset_of(const Node& node);
  /// The first element of each mapping.
  static std::vector<std::uint64_t> mapping_starts(const Node& node);

  /// Elements that nothing maps have no piece. Of pieces that overlap, the later counts. Throws `MissingData`.
  std::vector<Piece> trace(Node& node, Run elements);

  /// The files that any dataset so far was opened in or through.
  [[nodiscard]] std::set<std::string> opened_files() const;

 private:
  struct Mapping;
  struct Cached {
    std::shared_ptr<Node> node;
    std::string failure;
    std::uint64_t last_use = 0;
  };

  void follow(Node& node, Run elements, std::uint64_t place, int depth, std::vector<Piece>& pieces);
  void follow_mapping(const Node& node, Mapping& mapping, Run elements, std::uint64_t place, int depth,
                      std::vector<Piece>& pieces);
  std::shared_ptr<Node> open_source(const Node& node, Mapping& mapping, std::uint64_t repeat);

  std::map<std::pair<std::string, std::string>, Cached> cache_;
  std::uint64_t uses_ = 0;
  std::set<std::string> files_;
};

}  // namespace ringstream::hdf5
