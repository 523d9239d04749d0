#include "client/watch/dashboard.hpp"

#include <fmt/core.h>

#include "protocol/topics.hpp"

namespace ringstream::watch {
namespace {

std::string describe_series_end(const SeriesEnd& end) {
  std::string text =
      fmt::format("series {} ended ({}): {} of {} frames reduced{}", end.id.series, end.reason, end.counts.reduced,
                  end.expected.value_or(end.counts.received), end.complete ? "" : ", incomplete");
  if (end.uncorrected > 0) text += fmt::format("; {} are NaN for want of an operator's correction", end.uncorrected);
  for (const auto& [kind, reason] : end.doubts) text += "; " + reason;
  for (const std::optional<std::string>& error : {end.error, end.file_error}) {
    if (error) text += "; " + *error;
  }
  return harmless(text);
}

/// Red unless it is zero.
std::string trouble_count(std::string_view name, std::uint64_t count) {
  const std::string text = fmt::format("  {} {}", name, count);
  return styled(count == 0 ? Style::dim : Style::bad, text);
}

}  // namespace

void Dashboard::take_status(const Status& status, bool restarted) {
  constexpr double shortest_interval = 0.7;
  status_ = status;
  if (restarted || (rate_mark_ && status.counts.reduced < rate_mark_->second)) rate_mark_.reset();
  if (rate_mark_) {
    const double interval = std::chrono::duration<double>(last_heard_ - rate_mark_->first).count();
    if (interval < shortest_interval) return;
    rate_ = static_cast<double>(status.counts.reduced - rate_mark_->second) / interval;
  }
  rate_mark_ = {last_heard_, status.counts.reduced};
}

void Dashboard::take(const Received& received) {
  last_heard_ = Clock::now();
  restarts_ += received.restarted;
  for (const Loss& loss : received.losses) lost_ += loss.messages;
  const auto& body = received.message.body;
  if (const auto* patterns = std::get_if<Patterns>(&body)) {
    run_ = patterns->id;
    const Patterns& before = view_.patterns();
    doubts_are_new_ = patterns->id.run != before.id.run || patterns->doubts != before.doubts;
    view_.take(*patterns);
  } else if (const auto* start = std::get_if<SeriesStart>(&body)) {
    run_ = start->id;
    start_ = *start;
  } else if (const auto* end = std::get_if<SeriesEnd>(&body)) {
    run_ = end->id;
    end_ = *end;
  } else if (const auto* status = std::get_if<Status>(&body)) {
    take_status(*status, received.restarted);
    if (status->last_end) end_ = status->last_end;
  }
}

std::string Dashboard::title_line() const {
  constexpr std::chrono::seconds silence{3};
  std::string line = fmt::format(" {}  {}  ", styled(Style::bold, "ringstream"), styled(Style::curve, options_.name));
  if (!status_) return line;
  if (Clock::now() - last_heard_ > silence) return line + styled(Style::bad, "● the service is silent");
  const Style style =
      status_->state == "running" ? Style::good : (status_->state == "behind" ? Style::bad : Style::warning);
  line += styled(style, "● " + harmless(status_->state));
  if (rate_) line += styled(Style::bold, fmt::format("  {:.1f} frames/s", *rate_));
  return line + styled(Style::dim, "  " + harmless(status_->device));
}

std::string Dashboard::counts_line() const {
  if (!status_) return {};
  const FrameCounts& counts = status_->counts;
  return fmt::format(" reduced {}{}{}{}{}{}", counts.reduced, trouble_count("rejected", counts.rejected),
                     trouble_count("dropped", counts.dropped), trouble_count("missing", counts.missing),
                     trouble_count("messages lost here", lost_),
                     restarts_ > 0 ? trouble_count("restarts", restarts_) : "");
}

std::string Dashboard::series_line() const {
  if (end_ && (!run_ || run_->run == end_->id.run)) {
    return " " +
           styled(end_->complete && end_->doubts.empty() ? Style::dim : Style::warning, describe_series_end(*end_));
  }
  if (!run_) return {};
  const bool announced = start_ && start_->id.run == run_->run;
  std::string line = fmt::format(" series {}", run_->series);
  if (view_.frame() && view_.patterns().id.run == run_->run) line += fmt::format("  frame {}", *view_.frame());
  if (announced && start_->expected) line += fmt::format(" of {}", *start_->expected);
  return announced ? line + styled(Style::dim, "  " + harmless(start_->header->detector)) : line;
}

Lines Dashboard::doubt_lines() const {
  Lines lines;
  for (const auto& [kind, reason] : view_.patterns().doubts) {
    lines.push_back(fmt::format("series {} is in doubt: {}", view_.patterns().id.series, harmless(reason)));
  }
  return lines;
}

std::string Dashboard::age_line() const {
  const Patterns& shown = view_.patterns();
  if (!view_.frame()) return {};
  if (run_ && run_->run != shown.id.run) {
    return fmt::format("shown is frame {} of the earlier series {}", *view_.frame(), shown.id.series);
  }
  return status_ && status_->config > shown.config ? "shown is a result of earlier settings" : "";
}

std::string Dashboard::waiting_line() const {
  if (!status_) return fmt::format("Waiting for a service at {}", options_.endpoint);
  std::string others;
  for (const auto& [topic, seq] : status_->topics) {
    if (!is_pattern_topic(topic) || topic == pattern_topic(options_.name)) continue;
    others += " " + topic.substr(pattern_topic_prefix.size(), topic.size() - pattern_topic_prefix.size() - 1);
  }
  if (others.empty() || status_->topics.contains(pattern_topic(options_.name))) return "Waiting for frames";
  return harmless(fmt::format("Nothing is published as '{}'. For --name there is:{}", options_.name, others));
}

Lines Dashboard::draw(Shape size) const {
  Lines lines{title_line(), counts_line(), series_line()};
  if (options_.remark) lines.push_back(" " + styled(Style::bold, options_.remark()));
  for (const std::string& doubt : doubt_lines()) lines.push_back(" " + styled(Style::bad, doubt));
  const std::string age = age_line();
  lines.push_back(age.empty() ? "" : " " + styled(Style::warning, age));
  const std::size_t room = size.rows - std::min(size.rows, lines.size() + 1);
  Lines body = view_.frame() ? view_.draw({.rows = room, .columns = size.columns}) : Lines{" " + waiting_line()};
  body.resize(room);
  lines.insert(lines.end(), body.begin(), body.end());
  lines.push_back(styled(
      Style::dim, fmt::format(" {}  Ctrl-C ends", options_.footer.empty() ? options_.endpoint : options_.footer)));
  return lines;
}

std::string Dashboard::report_line(const Received& received) const {
  std::string text = received.restarted ? "the service has restarted\n" : "";
  for (const Loss& loss : received.losses)
    text += fmt::format("lost {} messages of {}\n", loss.messages, harmless(loss.topic));
  if (doubts_are_new_ && std::holds_alternative<Patterns>(received.message.body)) {
    for (const std::string& doubt : doubt_lines()) text += doubt + "\n";
  }
  if (const auto* end = std::get_if<SeriesEnd>(&received.message.body)) return text + describe_series_end(*end) + "\n";
  const auto* status = std::get_if<Status>(&received.message.body);
  if (status == nullptr) return text;
  const FrameCounts& counts = status->counts;
  text += fmt::format("{:<8} {:>7} frames/s  reduced {}  rejected {}  dropped {}  missing {}", harmless(status->state),
                      rate_ ? fmt::format("{:.1f}", *rate_) : "-", counts.reduced, counts.rejected, counts.dropped,
                      counts.missing);
  if (const std::string peak = view_.peak(); !peak.empty() && age_line().empty()) text += "  highest at " + peak;
  if (options_.remark) text += "  " + options_.remark();
  return text + "\n";
}

}  // namespace ringstream::watch
