#include "server/live/served_results.hpp"

#include <algorithm>
#include <filesystem>

#include "server/view/file_rows.hpp"

namespace ringstream::live {

void ServedResults::read_rows(const std::string& name, const FrameStretch& frames, const TakeRows& take) const {
  bool found = false;
  const auto note_and_take = [&](const NewestRow& rows) {
    found = true;
    take(rows);
  };
  // What a page mostly asks for is a frame that was kept because it stands out.
  if (frames.first == frames.last) store_->read_rows(name, frames, note_and_take);
  if (found || read_all_rows(name, frames, [&](const NewestRow& rows, const auto& /*origin*/) { take(rows); })) return;
  store_->read_rows(name, frames, take);
}

bool ServedResults::read_all_rows(const std::string& name, const FrameStretch& frames,
                                  const TakeRowsAndOrigin& take) const {
  const LiveStore::Stretch kept = store_->stretch(name, frames);
  if (frames.first < kept.whole_from) {
    const FrameStretch older{frames.run, frames.first, std::min(frames.last, kept.whole_from - 1)};
    if (!read_saved_rows(name, older, kept.whole_from - 1, take)) return false;
  }
  const FrameStretch newer{frames.run, std::max(frames.first, kept.whole_from), frames.last};
  if (newer.first > newer.last) return true;
  for (const KeptBlock& block : kept.blocks) {
    block.read(newer, [&](const NewestRow& rows) { take(rows, block.memory->origin); });
  }
  return true;
}

bool ServedResults::read_saved_rows(const std::string& name, const FrameStretch& frames, std::uint64_t last_lacking,
                                    const TakeRowsAndOrigin& take) const {
  if (saving_ == nullptr) return false;
  std::optional<std::string> path = store_->whole_file_of(frames.run);
  bool reaches = path.has_value();
  if (const std::scoped_lock lock(saving_->mutex); !path) path = saving_->open_file;
  // Files are often moved on while the service runs.
  if (std::error_code ignored; !path || !std::filesystem::exists(*path, ignored)) return false;

  // HDF5 would show a reader the file as it was when another, who still has it open, began.
  static std::mutex one_reader;
  const std::scoped_lock lock(one_reader);
  FollowedFile file(*path);
  const auto entries = file.state().entries;
  const auto each_entry = [&](const auto& use) {
    for (std::size_t entry = 0; entry < entries->size(); ++entry) {
      if ((*entries)[entry].detector == detector_) use(entry);
    }
  };
  for (const std::uint64_t frame : {frames.last, last_lacking}) {
    each_entry([&](std::size_t entry) {
      if (reaches) return;
      view::read_saved_frames(file, entry, name, {frames.run, frame, frame}, [&](const NewestRow&) { reaches = true; });
    });
  }
  if (!reaches) return false;
  each_entry([&](std::size_t entry) {
    const auto origin = file.read(entry, [&](const ResultEntry& opened) -> std::shared_ptr<const RowOrigin> {
      const SavedOutput* const output = opened.find(name);
      return output == nullptr ? nullptr : RowOrigin::of(output->description, opened.settings_json);
    });
    view::read_saved_frames(file, entry, name, frames, [&](const NewestRow& rows) { take(rows, origin); });
  });
  return true;
}

}  // namespace ringstream::live
