#include "relay/link_order.hpp"

#include <algorithm>
#include <limits>

namespace ringstream {
namespace {

constexpr std::uint64_t last_in_link_order = std::numeric_limits<std::uint64_t>::max();

/// Series without a number are like series that all have the same.
std::uint64_t labelled_series(const StreamLabel& label) { return label.series.value_or(0); }

std::uint64_t key_of_waiting_start(const StreamLabel& label) {
  return label.message_number.value_or(labelled_series(label));
}

std::uint64_t labelled_place(const StreamLabel& label) {
  if (label.kind == StreamLabel::Kind::start) return 0;
  if (label.kind == StreamLabel::Kind::end) return last_in_link_order;
  return std::min(label.frame.value_or(0), last_in_link_order - 2) + 1;
}

}  // namespace

void LinkOrder::add(std::size_t link, Item item) {
  Link& own = links_[link];
  own.bytes += item.message->held_bytes();
  own.heard = item.arrived;
  own.passed_over = false;
  if (item.label.kind == StreamLabel::Kind::start) starts_.insert(key_of_waiting_start(item.label));
  own.items.push_back(std::move(item));
}

void LinkOrder::note_silence(std::size_t link, Time since, Time now, bool connected) {
  Link& own = links_[link];
  if (since > own.heard) own.passed_over = false;
  own.heard = std::max(own.heard, since);
  own.silent_until = now;
  own.connected = connected;
}

std::optional<LinkOrder::Item> LinkOrder::next() {
  Link* earliest = nullptr;
  for (Link& link : links_) {
    if (!link.items.empty() && is_next(link)) return take(link, false);
  }
  Rank least;
  for (Link& link : links_) {
    if (link.items.empty()) continue;
    if (const Rank rank = rank_of(link); earliest == nullptr || rank < least) {
      earliest = &link;
      least = rank;
    }
  }
  if (earliest == nullptr) return std::nullopt;

  const Item& item = earliest->items.front();
  const auto holds_it_back = [&](const Link& link) { return link.items.empty() && !may_pass(link, item); };
  if (std::ranges::any_of(links_, holds_it_back)) return std::nullopt;
  const bool leaves_gap = item.label.kind == StreamLabel::Kind::image && is_of_open_series(item.label) &&
                          item.label.frame > series_.next_frame;
  bool overdue = false;
  for (Link& link : links_) {
    if (!link.items.empty()) continue;
    overdue = true;
    link.passed_over |= leaves_gap;
  }
  return take(*earliest, overdue);
}

bool LinkOrder::is_of_open_series(const StreamLabel& label) const {
  const bool is_image = label.kind == StreamLabel::Kind::image;
  if (!series_.open || labelled_series(label) != series_.number) return false;
  if (!is_image && label.kind != StreamLabel::Kind::end) return false;
  // The next series may have the same number.
  const bool fits = label.frame >= series_.next_frame && !series_.is_complete();
  return !is_image || fits || !starts_.contains(labelled_series(label));
}

bool LinkOrder::is_late(const StreamLabel& label) const {
  const std::uint64_t number = labelled_series(label);
  if (label.message_number && label.message_number > last_message_) return false;
  if (label.kind == StreamLabel::Kind::start) return series_.open && series_.start_overdue && number == series_.number;
  if (label.kind != StreamLabel::Kind::image || starts_.contains(number)) return false;
  if (number == series_.number) return !series_.open && series_.rest_overdue;
  return number == previous_.number && previous_.rest_overdue;
}

bool LinkOrder::is_next(const Link& own) const {
  using enum StreamLabel::Kind;
  const StreamLabel& label = own.items.front().label;
  // A link that has nothing more of a short series shows a message of the next one, which may look the same. But a
  // sender deals in turn unless a link is full.
  const auto has_turn = [&] {
    return std::ranges::none_of(links_, [&own](const Link& link) { return &link != &own && link.turn <= own.turn; });
  };
  if (label.kind == other) {
    return !label.is_side || (series_.open && (label.series == series_.number || (series_.images == 0 && has_turn())));
  }
  if (label.message_number) {
    return last_message_ && *label.message_number == *last_message_ + 1 && (label.kind == start) != series_.open;
  }
  const std::uint64_t number = labelled_series(label);
  if (label.kind == start) {
    const auto has_leftover = [this](const Link& link) {
      return !link.items.empty() && link.items.front().label.series == series_.number;
    };
    if (series_.open) return is_late(label);
    return series_.number && number == *series_.number + 1 && std::ranges::none_of(links_, has_leftover);
  }
  if (number != series_.number) return is_late(label);
  if (!series_.open) return false;
  const bool may_repeat = number == previous_.number.value_or(number) || starts_.contains(number);
  if (may_repeat && (label.kind == end || series_.next_frame <= links_.size()) && !has_turn()) return false;
  if (label.kind == end) return series_.is_complete() && series_.images > 0;
  if (series_.images == 0 && series_.announced.side_messages) return false;
  return !series_.is_complete() && label.frame == series_.next_frame;
}

LinkOrder::Rank LinkOrder::rank_of(const Link& link) const {
  const StreamLabel& first = link.items.front().label;
  if (first.message_number) {
    const bool counted_anew = first.message_number <= last_message_ && !starts_.empty() &&
                              *starts_.begin() <= last_message_ && !series_.start_overdue;
    return {counted_anew, 0, *first.message_number, link.turn};
  }
  if (first.is_side && series_.open) {
    const auto shows_start = [&link](const Link& one) {
      return one.turn < link.turn && !one.items.empty() && one.items.front().label.kind == StreamLabel::Kind::start;
    };
    // It names no series, and may be the next one's only if it can have followed that one's start.
    if (series_.images == 0 ? std::ranges::none_of(links_, shows_start) : starts_.empty())
      return {false, 0, 0, link.turn};
  }
  // What precedes a message of the open series on its link goes before that, whatever it is.
  const bool has_namesake = series_.number && starts_.contains(*series_.number);
  for (const Item& item : link.items) {
    if (is_of_open_series(item.label)) return {false, 0, labelled_place(item.label), link.turn};
    if (has_namesake || !series_.open) break;
  }
  if (first.kind == StreamLabel::Kind::other) return {true, last_in_link_order, 0, link.turn};
  // This wraps, so that the low numbers of a detector that has restarted come last.
  return {true, labelled_series(first) - series_.number.value_or(0), labelled_place(first), link.turn};
}

bool LinkOrder::may_pass(const Link& silent, const Item& item) const {
  using enum StreamLabel::Kind;
  const StreamLabel& label = item.label;
  const bool continues = is_of_open_series(label);
  // A link that hangs costs its series one wait, and not one for each image.
  if (silent.gone || (silent.passed_over && continues && label.kind == image)) return true;
  const bool repeats_end = label.kind == end && !series_.open && labelled_series(label) == series_.number;
  const bool lacks_start =
      series_.number && !continues && (label.kind == image || label.kind == end) && !repeats_end && !is_late(label);
  const bool lacks_images =
      series_.open &&
      (silent.passed_over || (label.kind == end && last_message_ && label.message_number > last_message_));
  const bool patient = (lacks_start || lacks_images) && silent.connected &&
                       std::ranges::none_of(links_, [this](const Link& link) { return is_ahead(link); });
  const Time::duration wait = patient ? std::max(options_.wait, options_.patience) : options_.wait;
  return silent.silent_until >= std::max(item.arrived, silent.heard) + wait;
}

LinkOrder::Item LinkOrder::take(Link& link, bool overdue) {
  // Whatever precedes a message of the open series on its link changes nothing, unless it is of that series too.
  const StreamLabel& label = link.items.front().label;
  const bool is_stray = label.kind == StreamLabel::Kind::image && !label.message_number && !is_of_open_series(label) &&
                        !std::get<0>(rank_of(link));
  Item item = std::move(link.items.front());
  link.items.pop_front();
  link.bytes -= item.message->held_bytes();
  link.turn = ++turns_;
  if (item.label.kind == StreamLabel::Kind::other) return item;
  item.late = is_late(item.label);
  if (item.label.kind == StreamLabel::Kind::start) starts_.erase(starts_.find(key_of_waiting_start(item.label)));
  if (!item.late && !is_stray) follow(item, overdue);
  if (item.late && item.label.kind == StreamLabel::Kind::start) {
    series_.start_overdue = false;
    series_.announced = item.announced;
  }
  return item;
}

void LinkOrder::follow(const Item& item, bool overdue) {
  using enum StreamLabel::Kind;
  const StreamLabel& label = item.label;
  const std::uint64_t number = labelled_series(label);
  const bool begins = label.kind == start || (!series_.open && (label.kind == image || number != series_.number)) ||
                      (label.kind == image && number != series_.number);
  if (begins) {
    series_.rest_overdue |= overdue && series_.open;
    previous_ = series_;
    series_ = {
        .number = number, .open = true, .announced = item.announced, .start_overdue = overdue && label.kind != start};
    for (Link& link : links_) link.passed_over = false;
  }
  last_message_ = begins ? label.message_number : std::max(last_message_, label.message_number);
  if (label.kind == image) {
    ++series_.images;
    if (label.frame) series_.next_frame = std::max(series_.next_frame, *label.frame + 1);
  } else if (label.kind == end && number == series_.number) {
    series_.open = false;
    series_.start_overdue = false;
    series_.rest_overdue = overdue;
  }
}

std::size_t LinkOrder::held() const {
  std::size_t items = 0;
  for (const Link& link : links_) items += link.items.size();
  return items;
}

std::size_t LinkOrder::held_bytes() const {
  std::size_t bytes = 0;
  for (const Link& link : links_) bytes += link.bytes;
  return bytes;
}

LinkOrder::Time LinkOrder::last_heard() const { return std::ranges::max_element(links_, {}, &Link::heard)->heard; }

}  // namespace ringstream
