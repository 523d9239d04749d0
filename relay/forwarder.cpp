#include "relay/forwarder.hpp"

#include "core/errors.hpp"
#include "transport/stream_port.hpp"

namespace ringstream {
namespace {

/// As many as `serve` may make.
constexpr std::size_t most_copy_links = 64;

/// The writer needs none, so its lack is no cause to refuse a start.
std::optional<SpillFile> open_spill_file(const RelaySettings& settings) {
  std::string cause = "no folder on a disk can be written to";
  try {
    if (const auto& folder = settings.spill_folder) {
      const bool beside_rescue = folders_share_a_disk(*folder, settings.rescue_folders.front());
      return SpillFile(*folder, settings.spill_bytes, beside_rescue ? settings.buffer_bytes : 0,
                       settings.spill_timeout);
    }
  } catch (const IoError& error) {
    cause = error.what();
  }
  log::warning("the copy will lack whole series once their starts fill --start-buffer-size: {}; set --spill", cause);
  return std::nullopt;
}

/// Nor does it need this.
std::unique_ptr<MemoryLender> open_memory_lender(const RelaySettings& settings) {
  try {
    if (settings.shared_bytes > 0) return std::make_unique<MemoryLender>(settings.shared_bytes);
  } catch (const Error& error) {
    log::warning("the copy goes through TCP, not shared memory: {}", error.what());
  }
  return nullptr;
}

zmtp::Properties properties_of_copy(const SourceOptions& source) {
  zmtp::Properties properties{{zmtp::copy_property, "1"}};
  // So that the service finds the detector's API.
  if (const auto port = stream_port_of(source)) properties[zmtp::detector_property] = port->host;
  return properties;
}

}  // namespace

Forwarder::Forwarder(const RelaySettings& settings)
    : settings_(settings),
      lender_(open_memory_lender(settings)),
      writer_queue_(settings.buffer_bytes, settings.rescue_folders),
      copy_queue_(settings.copy_buffer_bytes, settings.start_buffer_bytes, open_spill_file(settings)),
      writer_({.endpoint = settings.writer,
               .consumer = "writer",
               .links = settings.writer_links,
               .properties = {{zmtp::writer_property, "1"}}},
              writer_queue_),
      copy_({.endpoint = settings.copy,
             .consumer = "service",
             .links = most_copy_links,
             .drop_silent = true,
             .properties = properties_of_copy(settings.source),
             .lender = lender_.get()},
            copy_queue_),
      inflow_(settings_of_inflow(), writer_queue_,
              {.pass_on =
                   [this](const SharedMessage& message, const StreamLabel& label) {
                     writer_queue_.push(message, label.kind);
                     copy_queue_.push(message, label);
                   },
               .passed_on =
                   [this] {
                     writer_.wake();
                     copy_.wake();
                   },
               .has_writer = [this] { return writer_.consumers() > 0; },
               .series_open = [this] { return copy_queue_.series_open(); }}) {}

RelaySettings Forwarder::settings_of_inflow() {
  RelaySettings settings = settings_;
  if (lender_) settings.source.allocate = [this](std::size_t bytes) { return lender_->allocate(bytes); };
  return settings;
}

bool Forwarder::stop(const std::stop_token& hurry) {
  const auto deadline = Clock::now() + settings_.drain_timeout;
  const std::stop_callback note_hurry(hurry, [this] {
    log::warning("the writer is not waited for any longer");
    inflow_.hurry();
  });
  const bool cut_off = !inflow_.leave();
  while (writer_queue_.awaits_writer() && !hurry.stop_requested() && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  const std::jthread closing_copy([this] {
    const auto give_up = Clock::now() + std::chrono::seconds(1);
    while (copy_.consumers() > 0 && !copy_queue_.empty() && Clock::now() < give_up) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    copy_.close();
  });
  writer_.close();
  const std::size_t undelivered = writer_queue_.counts().held;
  if (undelivered > 0) {
    log::error("the writer has not taken the last {} of {} messages", undelivered, inflow_.counts().messages);
  }
  const bool all_saved = writer_queue_.rescue_all();
  if (cut_off) log::error("the source was still sending: what it had on the way to the relay is lost");
  return undelivered == 0 && all_saved && !cut_off;
}

RelayState Forwarder::state() const {
  return {.source = inflow_.counts(),
          .writers = writer_.consumers(),
          .writer = writer_queue_.counts(),
          .rescue = writer_queue_.rescue_counts(),
          .services = copy_.consumers(),
          .copy = copy_queue_.counts(),
          .shared = lender_ ? lender_->counts() : MemoryLender::Counts{}};
}

bool Forwarder::stuck() const {
  return Clock::now() - std::min(inflow_.last_round(), writer_.last_turn()) > std::chrono::seconds(10);
}

}  // namespace ringstream
