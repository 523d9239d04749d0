#include "server/relay/copy_queue.hpp"

#include <algorithm>

namespace ringstream {

void CopyQueue::Line::add(std::uint64_t ticket, Entry entry) {
  bytes += entry.message->held_bytes();
  entries.emplace_hint(entries.end(), ticket, std::move(entry));
}

CopyQueue::Entries::node_type CopyQueue::Line::take_oldest() {
  bytes -= entries.begin()->second.message->held_bytes();
  return entries.extract(entries.begin());
}

CopyQueue::Line& CopyQueue::line_of(const Entry& entry) {
  return entry.kind == StreamLabel::Kind::start || entry.kind == StreamLabel::Kind::end ? boundaries_ : images_;
}

CopyQueue::Line* CopyQueue::next_line() {
  if (images_.entries.empty()) return boundaries_.entries.empty() ? nullptr : &boundaries_;
  if (boundaries_.entries.empty()) return &images_;
  return images_.entries.begin()->first < boundaries_.entries.begin()->first ? &images_ : &boundaries_;
}

void CopyQueue::push(SharedMessage message, const StreamLabel& label) {
  const std::scoped_lock lock(mutex_);
  Entry entry{.message = std::move(message), .kind = label.kind};
  if (label.kind == StreamLabel::Kind::start) {
    open_start_ = entry.message;
    open_series_ = label.series;
  } else {
    entry.start = open_start_;
  }
  const bool of_open_series = !label.series || label.series == open_series_;
  entry.closes_series = label.kind == StreamLabel::Kind::end && open_start_ && of_open_series;
  if (entry.closes_series) open_start_ = nullptr;
  Line& line = line_of(entry);
  line.add(next_ticket_++, std::move(entry));

  if (images_.bytes > image_capacity_) shed_images();
  while (boundaries_.bytes > boundary_capacity_ && forget_oldest_series()) continue;
}

/// In runs, since losing every n-th frame would look like another consumer's doing. The newest always stays.
void CopyQueue::shed_images() {
  const std::uint64_t shed_before = counts_.shed;
  for (; images_.bytes > image_capacity_ / 2 && images_.entries.size() > 1; ++counts_.shed) images_.take_oldest();
  if (counts_.shed == shed_before) return;
  shed_log_.write(log::Level::warning, fmt::format("the service is slow or away: {} images were shed from its copy, "
                                                   "none from the writer's",
                                                   counts_.shed - shed_before));
}

void CopyQueue::Line::erase(std::uint64_t first, std::uint64_t beyond) {
  for (auto entry = entries.lower_bound(first); entry != entries.end() && entry->first < beyond;) {
    bytes -= entry->second.message->held_bytes();
    entry = entries.erase(entry);
  }
}

/// False if there is nothing left to forget. The newest series stays, and so does the end of one whose start has gone
/// out.
bool CopyQueue::forget_oldest_series() {
  const Entries& boundaries = boundaries_.entries;
  const auto is_start = [](const auto& entry) { return entry.second.kind == StreamLabel::Kind::start; };
  for (auto oldest = boundaries.begin(); oldest != boundaries.end(); ++oldest) {
    if (!is_start(*oldest)) {
      if (oldest->second.closes_series) continue;
      boundaries_.erase(oldest->first, oldest->first + 1);
      return true;
    }
    const auto successor = std::find_if(std::next(oldest), boundaries.end(), is_start);
    if (successor == boundaries.end()) continue;
    const std::size_t images_before = images_.entries.size();
    images_.erase(oldest->first, successor->first);
    boundaries_.erase(oldest->first, successor->first);
    counts_.shed += images_before - images_.entries.size();
    ++counts_.series_forgotten;
    forget_log_.write(log::Level::warning, "the service has been away for so long that its copy lacks a whole series");
    return true;
  }
  return false;
}

CopyQueue::Counts CopyQueue::counts() const {
  const std::scoped_lock lock(mutex_);
  Counts counts = counts_;
  counts.held_bytes = images_.bytes;
  return counts;
}

bool CopyQueue::empty() const {
  const std::scoped_lock lock(mutex_);
  return images_.entries.empty() && boundaries_.entries.empty() && lent_.empty();
}

bool CopyQueue::series_open() const {
  const std::scoped_lock lock(mutex_);
  return open_start_ != nullptr;
}

std::optional<Supply::Loan> CopyQueue::lend() {
  const std::scoped_lock lock(mutex_);
  Line* const line = next_line();
  if (line == nullptr) return std::nullopt;
  const auto lent = lent_.insert(lent_.end(), line->take_oldest());
  return Loan{lent->first, lent->second.message};
}

void CopyQueue::delivered(std::uint64_t ticket) {
  const std::scoped_lock lock(mutex_);
  lent_.erase(ticket);
  ++counts_.delivered;
}

void CopyQueue::take_back(std::uint64_t ticket) {
  const std::scoped_lock lock(mutex_);
  auto node = lent_.extract(ticket);
  Line& line = line_of(node.mapped());
  line.add(ticket, std::move(node.mapped()));
}

SharedMessage CopyQueue::opening() {
  const std::scoped_lock lock(mutex_);
  const Line* const line = next_line();
  return line == nullptr ? open_start_ : line->entries.begin()->second.start;
}

}  // namespace ringstream
