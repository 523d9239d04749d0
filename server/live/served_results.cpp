#include "server/live/served_results.hpp"

#include <algorithm>
#include <filesystem>
#include <thread>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "server/view/file_rows.hpp"

namespace ringstream::live {

void ServedResults::read_rows(const std::string& name, const FrameStretch& frames, const TakeRows& take) const {
  bool found = false;
  store_->read_rows(name, frames, [&](const NewestRow& rows) {
    found = true;
    take(rows);
  });
  if (found || frames.first != frames.last) return;
  std::ignore = read_all_rows(name, frames, [&](const NewestRow& rows, const auto& /*origin*/) { take(rows); });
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
  const std::optional<std::uint64_t> awaited = path ? std::nullopt : std::optional(last_lacking);
  if (const std::scoped_lock lock(saving_->mutex); !path) path = saving_->open_file;
  // Files are often moved on while the service runs.
  if (std::error_code ignored; !path || !std::filesystem::exists(*path, ignored)) return false;

  // HDF5 would show a reader the file as it was when another, who still has it open, began.
  static std::timed_mutex one_reader;
  const std::unique_lock lock(one_reader, std::chrono::system_clock::now() + std::chrono::seconds(2));
  if (!lock) throw InputError("the saved file is being read for another request; try again");
  constexpr int most_attempts = 5;
  bool has_taken = false;
  bool is_taking = false;
  const auto note_and_take = [&](const NewestRow& rows, const std::shared_ptr<const RowOrigin>& origin) {
    has_taken = is_taking = true;
    take(rows, origin);
    is_taking = false;
  };
  for (int attempt = 1;; ++attempt) {
    try {
      return read_file_once(*path, name, frames, awaited, note_and_take);
    } catch (const InputError& error) {
      if (is_taking) throw;
      // A sound file looks damaged for a moment while the saver begins or ends an entry.
      if (has_taken || attempt == most_attempts) {
        log::debug("past frames were not read: {}", error.what());
        throw InputError("{} cannot be read just now, as happens while it is written; try again", *path);
      }
    }
    std::this_thread::sleep_for(attempt * std::chrono::milliseconds(30));
  }
}

bool ServedResults::read_file_once(const std::string& path, const std::string& name, const FrameStretch& frames,
                                   std::optional<std::uint64_t> last_lacking, const TakeRowsAndOrigin& take) const {
  FollowedFile file(path);
  bool reaches = !last_lacking;
  const auto entries = file.state().entries;
  const auto each_entry = [&](const auto& use) {
    for (std::size_t entry = 0; entry < entries->size(); ++entry) {
      if ((*entries)[entry].detector == detector_) use(entry);
    }
  };
  for (const std::uint64_t frame : {frames.last, last_lacking.value_or(0)}) {
    each_entry([&](std::size_t entry) {
      if (reaches) return;
      view::read_saved_frames(file, entry, name, {frames.run, frame, frame}, [&](const NewestRow&) { reaches = true; });
    });
  }
  if (!reaches) return false;
  // Later entries take time to open, and the last may be half written.
  bool is_whole = false;
  each_entry([&](std::size_t entry) {
    if (is_whole) return;
    const auto origin = file.read(entry, [&](const ResultEntry& opened) -> std::shared_ptr<const RowOrigin> {
      const SavedOutput* const output = opened.find(name);
      return output == nullptr ? nullptr : RowOrigin::of(output->description, opened.settings_json);
    });
    view::read_saved_frames(file, entry, name, frames, [&](const NewestRow& rows) {
      const Array* const numbers = find_array(rows.patterns, "frame");
      is_whole = is_whole ||
                 (numbers != nullptr && std::ranges::count(numbers->data.as<const std::uint64_t>(), frames.last) > 0);
      take(rows, origin);
    });
  });
  return true;
}

}  // namespace ringstream::live
