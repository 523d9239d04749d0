#include "storage/frames/layout.hpp"

#include <algorithm>

#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::frames {
namespace {

using Reason = hdf5::MissingData::Reason;

constexpr double max_stated_count = 4294967295.0;
/// Of links that a master's numbering skips.
constexpr std::size_t max_skipped_links = 10'000;
/// A detector that was armed for millions of triggers and stopped by hand must not cost a row for each.
constexpr std::uint64_t lost_tail_allowance = 65'536;

std::uint64_t stated_count(std::optional<double> number) {
  return number && *number >= 1 && *number <= max_stated_count ? static_cast<std::uint64_t>(*number) : 0;
}

/// Works out which frames each of a master's links stands for, also when the file behind one is gone.
class LayoutReader {
 public:
  LayoutReader(hdf5::Id file, const std::string& path, std::shared_ptr<hdf5::SourceTracer> tracer)
      : file_(file), name_(hdf5::file_name_of(file)), tracer_(std::move(tracer)) {
    const bool is_group = hdf5::is_group(hdf5::try_open(file, path));
    layout_.path = path;
    layout_.group = is_group ? path : hdf5::parent_path(path);
    if (!is_group) add_link(path);
    add_numbered_links(path);
    announced_ = read_announced();
  }

  Layout finish() {
    if (layout_.shape.pixels() == 0) take_shape_from_header();
    first_low_ = find_first_low();
    const std::uint64_t per_link = frames_per_link();
    number_unnumbered_links(per_link);
    for (std::size_t index = 0; index < links_.size(); ++index) {
      const Link& link = links_[index];
      if (link.low > first_low_) append_gap(link);
      append(link.dangling() ? dangling_count(index, per_link) : link.count, link.path, link.missing);
    }
    if (layout_.size() == 0) throw InputError("{}::{} holds no frames", name_, layout_.path);
    append_announced_tail();
    shorten_lost_tail();
    return std::move(layout_);
  }

 private:
  struct Link {
    std::string path;
    std::uint64_t count = 0;
    /// The number of its first frame, from 1, or 0 if it states none.
    std::uint64_t low = 0;
    std::optional<hdf5::MissingData> missing;

    [[nodiscard]] bool dangling() const { return missing && count == 0; }
  };

  /// A number that is skipped stands for a file too, or the frames behind it would move up.
  void add_numbered_links(const std::string& group) {
    std::size_t skipped = 0;
    std::size_t next = 1;
    for (const std::string& name : numbered_links(file_, group)) {
      const std::size_t number = std::stoul(name.substr(name.find('_') + 1));
      for (; next < number; ++next) {
        if (++skipped > max_skipped_links) {
          throw InputError("{}: {} lacks most of the links before {}; name a dataset with FILE::DATASET", name_, group,
                           name);
        }
        const std::string path = hdf5::join_path(group, fmt::format("data_{:06}", next));
        links_.push_back(
            {.path = path,
             .missing = hdf5::MissingData(Reason::dangling_link, fmt::format("{}: there is no {}", name_, path))});
      }
      add_link(hdf5::join_path(group, name));
      next = number + 1;
    }
  }

  void add_link(const std::string& path) {
    Link& link = links_.emplace_back(Link{.path = path});
    std::shared_ptr<hdf5::SourceTracer::Node> node;
    try {
      node = tracer_->open(name_, path);
    } catch (const InputError& error) {
      if (!hdf5::is_symbolic_link(file_, path) || hdf5::try_open(file_, path).valid()) throw;
      link.missing.emplace(Reason::dangling_link, error.what());
      return;
    }
    const hdf5::Dataset& dataset = hdf5::SourceTracer::dataset_of(*node);
    const auto& dims = dataset.shape();
    const Shape shape = dims.size() < 2 ? Shape{} : Shape{.rows = dims[dims.size() - 2], .columns = dims.back()};
    if (shape.rows == 0 || shape.columns == 0 || shape.rows > max_frame_pixels / shape.columns) {
      throw InputError("{} is {}; expected frames of rows and columns, with 1 to {} pixels each", dataset.name(),
                       hdf5::shape_text(dims), max_frame_pixels);
    }
    if (layout_.shape.pixels() == 0) {
      layout_.shape = shape;
      layout_.stored_type = dataset.type();
      find_channels(file_, dataset, tracer_, layout_);
    }
    const std::uint64_t images = layout_.images.empty() ? dataset.size() / shape.pixels() : layout_.images.size();
    link.count = images / layout_.channels.size();
    link.low = stated_count(hdf5::number_attribute(dataset.id(), "image_nr_low"));
    if (shape != layout_.shape && link.count > 0) {
      link.missing.emplace(Reason::unreadable, fmt::format("{} has frames of {}; expected {}", dataset.name(),
                                                           to_string(shape), to_string(layout_.shape)));
    }
  }

  [[nodiscard]] std::uint64_t specific(const std::string& name) const {
    return stated_count(hdf5::read_number(file_, layout_.entry() + "/instrument/detector/detectorSpecific/" + name));
  }

  /// 0 if unknown. The number is for the whole series, so it says nothing of one data file or of another dataset.
  [[nodiscard]] std::uint64_t read_announced() const {
    if (layout_.path != layout_.group && layout_.path != layout_.entry() + "/data/data") return 0;
    const auto mode = hdf5::read_text(file_, layout_.entry() + "/instrument/detector/detectorSpecific/trigger_mode");
    const std::uint64_t triggers = std::max<std::uint64_t>(specific("ntrigger"), 1);
    return mode == "inte" || mode == "exte" ? triggers : specific("nimages") * triggers;
  }

  void take_shape_from_header() {
    layout_.shape = {.rows = specific("y_pixels_in_detector"), .columns = specific("x_pixels_in_detector")};
    if (layout_.shape.pixels() == 0 || layout_.shape.pixels() > max_frame_pixels) {
      throw IoError("no frame can be read: {}", links_.front().missing->what());
    }
  }

  /// Every file but the last has the same number of frames.
  [[nodiscard]] std::uint64_t frames_per_link() const {
    for (std::size_t index = 1; index < links_.size(); ++index) {
      if (links_[index].low > first_low_) return (links_[index].low - first_low_) / index;
    }
    return counted_frames_per_link();
  }

  [[nodiscard]] std::uint64_t counted_frames_per_link() const {
    std::uint64_t most = 0;
    for (const Link& link : links_) most = std::max(most, link.count);
    const bool only_last =
        std::all_of(links_.begin(), links_.end() - 1, [](const Link& link) { return link.count == 0; });
    if (!only_last) return most;
    if (most > 0 && links_.size() > 1 && announced_ > most) return (announced_ - most) / (links_.size() - 1);
    return std::max({most, (announced_ + links_.size() - 1) / links_.size(), std::uint64_t{1}});
  }

  /// A detector can be told to count from another number than 1. Without the first file, that shows only in numbers
  /// past the announced ones.
  [[nodiscard]] std::uint64_t find_first_low() const {
    if (links_.front().low > 0) return links_.front().low;
    const auto numbered = std::find_if(links_.begin(), links_.end(), [](const Link& link) { return link.low > 0; });
    const bool past_the_end = std::any_of(links_.begin(), links_.end(), [&](const Link& link) {
      return link.low > 0 && link.low - 1 + link.count > announced_;
    });
    if (announced_ == 0 || !past_the_end) return 1;
    const std::uint64_t before = static_cast<std::uint64_t>(numbered - links_.begin()) * counted_frames_per_link();
    return before < numbered->low ? numbered->low - before : 1;
  }

  /// Where equal files would make up the announced frames, one that is short must not pull the later ones forward.
  void number_unnumbered_links(std::uint64_t per_link) {
    std::uint64_t held = 0;
    for (const Link& link : links_) held += link.count;
    if (held >= announced_ || per_link == 0 || (announced_ - 1) / per_link + 1 != links_.size()) return;
    for (std::size_t index = 0; index < links_.size(); ++index) {
      if (links_[index].low == 0) links_[index].low = first_low_ + index * per_link;
    }
  }

  [[nodiscard]] std::uint64_t dangling_count(std::size_t index, std::uint64_t per_link) const {
    const std::uint64_t done = layout_.size();
    if (index + 1 < links_.size() && links_[index + 1].low > done + first_low_)
      return links_[index + 1].low - first_low_ - done;
    if (index + 1 == links_.size() && announced_ > done) per_link = std::min(per_link, announced_ - done);
    return std::max<std::uint64_t>(per_link, 1);
  }

  void append_gap(const Link& next) {
    const std::uint64_t start = next.low - first_low_;
    if (start <= layout_.size()) return;
    append(start - layout_.size(), "",
           hdf5::MissingData(Reason::unwritten,
                             fmt::format("{}: no data file holds the frames before {}", name_, next.path)));
  }

  void append_announced_tail() {
    if (announced_ <= layout_.size()) return;
    const std::string cause =
        fmt::format("the detector announced {} frames, and the file ends after {}", announced_, layout_.size());
    append(announced_ - layout_.size(), "", hdf5::MissingData(Reason::unwritten, cause));
  }

  void shorten_lost_tail() {
    std::vector<Segment>& segments = layout_.segments;
    const std::uint64_t held = layout_.held();
    const std::uint64_t allowance = std::max(held, lost_tail_allowance);
    if (layout_.size() - held <= allowance) return;
    const std::uint64_t end = held + allowance;
    layout_.warnings.push_back(fmt::format("the last {} of {} frames are not there; those from {} on get no rows",
                                           layout_.size() - held, layout_.size(), end));
    while (segments.back().first >= end) segments.pop_back();
    segments.back().count = end - segments.back().first;
  }

  void append(std::uint64_t count, const std::string& path, const std::optional<hdf5::MissingData>& missing) {
    if (count > 0) layout_.segments.push_back({layout_.size(), count, path, missing});
  }

  hdf5::Id file_;
  std::string name_;
  std::shared_ptr<hdf5::SourceTracer> tracer_;
  std::vector<Link> links_;
  std::uint64_t announced_ = 0;
  /// The number that the data files give to frame 0.
  std::uint64_t first_low_ = 1;
  Layout layout_;
};

}  // namespace

std::uint64_t Layout::held() const {
  const auto last = std::find_if(segments.rbegin(), segments.rend(), [](const Segment& one) { return !one.missing; });
  return last == segments.rend() ? 0 : last->first + last->count;
}

Layout read_layout(hdf5::Id file, const std::string& path, const std::shared_ptr<hdf5::SourceTracer>& tracer) {
  return LayoutReader(file, path, tracer).finish();
}

}  // namespace ringstream::frames
