#include "storage/nexus/nexus_file.hpp"

#include <hdf5.h>

#include <algorithm>

#include "storage/hdf5/input_file.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/nexus/entry.hpp"
#include "storage/nexus/groups.hpp"

namespace ringstream::nexus {
namespace {

/// Small enough to be still in the processor's cache when it is written.
constexpr std::size_t most_staged_bytes = std::size_t{8} << 20U;

}  // namespace

std::uint64_t reduced_frames_in(const std::string& path) {
  constexpr double absent = 0x1p64;
  const hdf5::Lock lock;
  std::uint64_t frames = 0;
  try {
    const hdf5::Handle file = hdf5::open_input_file(path);
    for (const std::string& entry : hdf5::member_names(file)) {
      const hdf5::Handle column = hdf5::try_open(file, entry + "/series/reduced");
      if (!column.valid()) continue;
      for (const double count : hdf5::read_numbers(column)) {
        if (count > 0 && count < absent) frames += static_cast<std::uint64_t>(count);
      }
    }
  } catch (const InputError&) {
    return 0;
  }
  return frames;
}

NexusFile::NexusFile(NewFile file, FileNotes notes)
    : open_(std::make_shared<OpenFile>(std::move(file), notes)), file_notes_(std::move(notes)) {
  open_->writers = 1;
}

NexusFile::NexusFile(SharedFile& shared, const std::function<NewFile()>& make, FileNotes notes)
    : open_(shared.enter(make, notes)), file_notes_(std::move(notes)) {}

NexusFile::~NexusFile() {
  const std::scoped_lock lock(open_->mutex);
  // What this writer leaves half done must not reach the disk with another's flush.
  if (!is_closed_ && !open_->failure) open_->failure = "another detector's results could not be written to it";
  drop_entry();
  images_.clear();
}

std::unique_lock<std::recursive_mutex> NexusFile::hold() const {
  std::unique_lock lock(open_->mutex);
  if (open_->failure) throw IoError("cannot write {}: {}", path(), *open_->failure);
  return lock;
}

std::string NexusFile::path() const {
  const std::scoped_lock lock(open_->mutex);
  return open_->bytes.path();
}

std::uint64_t NexusFile::size() const {
  const std::scoped_lock lock(open_->mutex);
  return open_->bytes.size();
}

std::uint64_t NexusFile::unsynced_bytes() const {
  const std::scoped_lock lock(open_->mutex);
  return open_->bytes.unsynced_bytes();
}

std::function<void()> NexusFile::sync_task() const {
  const std::scoped_lock lock(open_->mutex);
  return open_->bytes.sync_task();
}

bool NexusFile::is_in_place() const {
  const std::scoped_lock lock(open_->mutex);
  return open_->bytes.is_in_place();
}

std::optional<std::string> NexusFile::continue_if_displaced(const std::function<NewFile()>& make_copy) {
  const auto held = hold();
  if (is_in_place()) return std::nullopt;
  std::string lost = path();
  open_->bytes.continue_in(make_copy());
  return lost;
}

bool NexusFile::has_many_entries() const {
  // The time that HDF5 takes to link an entry grows with the square of their number. By here it begins to show.
  constexpr unsigned many = 2048;
  return entries_ >= many;
}

bool NexusFile::has_one_entry() const {
  const std::scoped_lock lock(open_->mutex);
  return !open_->has_later_entries;
}

void NexusFile::begin(const SeriesStart& start, SeriesNotes notes) {
  const auto held = hold();
  start_ = start;
  series_notes_ = std::move(notes);
  series_in_entry_ = false;
  problem_.reset();
  if (entry_) return;
  {
    const hdf5::Lock lock;
    start_entry();
    current_entry();
  }
  flush();
}

void NexusFile::use_recipe(const std::shared_ptr<const SavedRecipe>& recipe, std::uint64_t config) {
  const auto held = hold();
  const hdf5::Lock lock;
  if (!entry_->accepts(*recipe)) {
    if (series_in_entry_) {
      const std::uint64_t done = entry_->frames().hand_over() - series_notes_.first_frame;
      series_notes_.first_frame += done;
      if (start_.expected) *start_.expected -= std::min(done, *start_.expected);
      if (done > 0) start_.joined_late = false;
    }
    finish_entry();
    start_entry();
  }
  current_entry().use_recipe(recipe, start_, images_);
  entry_->frames().set_config(config);
  if (file_notes_.detector.empty()) open_->main_entry_is_laid_out = true;
}

void NexusFile::add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns, Copies copies) {
  pending_frames_ += frames.size();
  const auto held = hold();
  {
    const hdf5::Lock lock;
    Entry& entry = current_entry();
    for (const FrameInfo& frame : frames) entry.frames().add(frame);
    for (const Patterns& each : patterns) {
      entry.frames().doubt(each.doubts);
      if (std::optional<std::string> problem = entry.add(each, copies)) problem_ = std::move(problem);
    }
  }
  flush_if_due();
}

void NexusFile::lose(std::uint64_t frame, FrameStatus status, std::string_view reason) {
  const auto held = hold();
  {
    const hdf5::Lock lock;
    current_entry().frames().lose(frame, status, reason);
  }
  flush_if_due();
}

void NexusFile::describe_lost(std::span<const FrameInfo> frames) {
  const auto held = hold();
  const hdf5::Lock lock;
  for (const FrameInfo& frame : frames) current_entry().frames().describe_lost(frame);
}

void NexusFile::skip(const SkippedFrames& frames) {
  const auto held = hold();
  const hdf5::Lock lock;
  current_entry().frames().skip(frames);
}

std::optional<std::string> NexusFile::end(const SeriesEnd& end) {
  const auto held = hold();
  const hdf5::Lock lock;
  current_entry().frames().end(end);
  entry_->save_bin_weights();
  if (file_notes_.detector.empty()) open_->main_entry_is_laid_out = true;
  return problem_;
}

void NexusFile::flush() {
  const auto held = hold();
  {
    const hdf5::Lock lock;
    show_new_outputs();
    for (Entry* entry : open_->entries) entry->flush();
    hdf5::check(H5Fflush(open_->file, H5F_SCOPE_LOCAL), "cannot write {}", path());
  }
  commit();
  changed_ = false;
  flushed_ = std::chrono::steady_clock::now();
}

void NexusFile::commit() {
  try {
    open_->bytes.commit();
  } catch (const IoError& error) {
    open_->failure = error.what();
    throw;
  }
  pending_frames_ = 0;
}

void NexusFile::flush_if_due() {
  if (!changed_) return;
  const auto held = hold();
  const bool is_due = std::chrono::steady_clock::now() >= flushed_ + flush_interval;
  if (is_due || open_->bytes.staged_bytes() >= most_staged_bytes) flush();
}

void NexusFile::close() {
  if (is_closed_) return;
  const auto held = hold();
  open_->is_sealed = open_->is_sealed || file_notes_.detector.empty();
  const bool is_last = open_->is_sealed && open_->writers == 1;
  {
    const hdf5::Lock lock;
    finish_entry();
    drop_entry();
    images_.clear();
    if (is_last) open_->file.close();
  }
  if (is_last) {
    commit();
    open_->bytes.close();
  } else {
    flush();
  }
  --open_->writers;
  is_closed_ = true;
}

void NexusFile::start_entry() {
  const std::size_t chunk_rows = next_chunk_rows();
  entry_name_ = open_->next_entry_name(file_notes_.detector);
  if (++entries_ > 1) open_->has_later_entries = true;
  auto next = std::make_unique<Entry>(open_->file, entry_name_, file_notes_, start_, chunk_rows);
  drop_entry();
  entry_ = std::move(next);
  open_->entries.insert(entry_.get());
  series_in_entry_ = false;
}

void NexusFile::finish_entry() {
  show_new_outputs();
  if (entry_) entry_->finish();
}

void NexusFile::drop_entry() {
  open_->entries.erase(entry_.get());
  entry_.reset();
}

void NexusFile::show_new_outputs() {
  if (entry_ && entries_ == 1 && !file_notes_.detector.empty()) {
    for (const std::string& output : entry_->take_new_groups()) open_->show_in_main_entry(entry_name_, output);
  }
  open_->link_into_main_entry();
}

std::size_t NexusFile::next_chunk_rows() const {
  constexpr std::uint64_t fewest = 8;
  constexpr std::uint64_t most = 2048;
  if (!start_.expected || (!entry_ && !file_notes_.one_series)) return most;
  // A chunk takes its whole size however few rows it has, and in an energy scan each entry is as short as the last.
  const std::uint64_t last = entry_ ? entry_->frames().rows().rows() : 0;
  return std::clamp(std::max(*start_.expected, last), fewest, most);
}

Entry& NexusFile::current_entry() {
  if (!series_in_entry_) entry_->frames().begin(start_, series_notes_);
  series_in_entry_ = true;
  changed_ = true;
  return *entry_;
}

}  // namespace ringstream::nexus
