#include "sources/eiger/eiger_source.hpp"

#include <algorithm>
#include <condition_variable>
#include <list>

#include "core/arena.hpp"
#include "core/control_groups.hpp"
#include "core/errors.hpp"
#include "core/memory_limit.hpp"
#include "protocol/signed_pixels.hpp"
#include "sources/eiger/link.hpp"
#include "sources/series/series_tracker.hpp"
#include "transport/memory_borrower.hpp"
#include "transport/rescue_folder.hpp"
#include "transport/source_settings.hpp"

namespace ringstream {
namespace {

std::vector<std::string> read_rescue_folders(const SettingsTable& settings) {
  std::vector<std::string> folders = default_rescue_folders();
  if (const auto first = read_rescue_folder(settings)) {
    std::erase(folders, *first);
    folders.insert(folders.begin(), *first);
  }
  return folders;
}

EigerSettings read_eiger_settings(const SettingsTable& settings) {
  EigerSettings read;
  read.socket = read_source(settings);
  read.socket.keeps_all_parts = false;
  read.socket.may_be_shared = settings.get<bool>("share_source");
  read.socket.is_service = !read.socket.may_be_shared;
  read.rescue_folders = read_rescue_folders(settings);
  read.rescue_buffer_bytes = std::min(std::size_t{512} << 20U, memory_limit() / 16);
  read.links = settings.get<std::size_t>("links");
  if (read.links > 1 && (read.socket.subscribe || read.socket.bind)) {
    settings.refuse("links", "1 with a source that is bound or a SUB socket");
  }
  read.reorder_wait = settings.get<std::chrono::steady_clock::duration>("reorder_wait");
  return read;
}

/// One link's share of the memory from which the engine takes frames without a staging copy. It is all allocated now.
/// Parts that are small, or find it full, go to ordinary memory.
std::function<Buffer(std::size_t)> make_link_memory(Engine& engine, std::size_t buffer_bytes, std::size_t links) {
  // Several batches' worth. Pinning more would only delay the start.
  constexpr std::size_t most_for_all_links = std::size_t{128} << 20U;
  constexpr std::size_t small_part = std::size_t{32} << 10U;
  Buffer block;
  try {
    block = engine.allocate_input(std::min(most_for_all_links, buffer_bytes / 4) / links);
  } catch (const DeviceError& error) {
    log::warning("frames will be copied once more on their way to the GPU: {}", error.what());
  }
  return [arena = std::make_shared<Arena>(std::move(block))](std::size_t size) {
    std::optional<Buffer> near = size > small_part ? arena->allocate(size) : std::nullopt;
    return near ? std::move(*near) : allocate_message_part(size);
  };
}

void sleep_until_stopped(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait(lock, stop, [] { return false; });
}

class EigerSource final : public LiveSource {
 public:
  EigerSource(const SettingsTable& table, EigerSettings settings, LiveContext context)
      : settings_(std::move(settings)), context_(std::move(context)), detector_(table, context_) {
    context_.metrics.links_wanted(settings_.links);
  }

  /// A detector that is held back for long drops frames itself.
  [[nodiscard]] bool can_be_held_back() const override { return context_.may_hold_back; }

  void run(SourceOutput& output, const std::stop_token& stop) override {
    detector_.await_first_contact(std::chrono::seconds(1));
    Intake intake({.links = settings_.links,
                   .reorder_wait = settings_.reorder_wait,
                   .most_held_bytes = context_.buffer_bytes / 4,
                   .complete_start = [&](SeriesStart& start) { complete(start, output); }},
                  output);
    Link::Shared shared{intake, guard_, detector_, context_.metrics, numbering_, jungfraujoch_type_};
    SourceOptions socket = settings_.socket;
    socket.borrowed_memory =
        std::make_shared<BorrowedMemory>([&output](Bytes memory) { return output.engine().pin_input(memory); });
    shared.stays_awake_for_a_card =
        output.engine().memory() == Memory::device && !settings_.socket.through_libzmq && has_cores_to_spare();
    std::list<Link> links;
    std::exception_ptr failure;
    try {
      while (links.size() < settings_.links) add_link(links, socket, shared, output.engine());
      context_.ready(links.front().endpoint());
      sleep_until_stopped(stop);
    } catch (...) {
      // The links that are open may have taken frames already.
      failure = std::current_exception();
    }
    for (Link& link : links) link.request_stop();
    links.clear();
    guard_.shut_down();
    intake.shut_down();
    detector_.stop();
    if (failure) std::rethrow_exception(failure);
  }

  [[nodiscard]] SourceState state() const override {
    SourceState state{.address = settings_.socket.endpoint,
                      .links = settings_.links,
                      .connected_links = context_.metrics.connected_links(),
                      .shared = guard_.is_shared()};
    if (!guard_.must_leave()) return state;
    const std::optional<std::string> departure = guard_.departure();
    state.problem = departure.value_or("leaving the source, which another consumer shares");
    state.left = departure.has_value();
    return state;
  }

 private:
  void complete(SeriesStart& start, SourceOutput& output) {
    if (const std::optional<DataType> type = jungfraujoch_type_.load(); type && start.joined_late) {
      const auto header = std::make_shared<SeriesHeader>(*start.header);
      reserve_extreme_values(*header, *type);
      start.header = header;
    }
    detector_.complete(start, output);
  }

  void add_link(std::list<Link>& links, SourceOptions socket, Link::Shared& shared, Engine& engine) const {
    // A ZeroMQ sender gives links that connect in the same instant to one thread, which is then the limit.
    if (!links.empty()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (!socket.through_libzmq) socket.allocate = make_link_memory(engine, context_.buffer_bytes, settings_.links);
    links.emplace_back(socket, links.size(), shared);
  }

  const EigerSettings settings_;
  const LiveContext context_;
  DetectorWatch detector_;
  SharedNumbering numbering_{settings_.links, settings_.reorder_wait};
  std::atomic<std::optional<DataType>> jungfraujoch_type_;
  SharingGuard guard_{settings_, context_.metrics.registry(), [this] { return detector_.dropped_frames(); }};
};

}  // namespace

std::span<const SettingKey> eiger_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static const SettingKey keys[] = {
      share_source_key(),
      {.name = "rescue", .kind = path, .value_name = "DIR",
       .help = "Where to keep the messages taken from a source that turns out to be shared",
       .if_unset = "$XDG_STATE_HOME/ringstream/rescue, so usually under ~/.local/state"},
      {.name = "links", .kind = integer, .value_name = "N",
       .help = "Parallel connections to the source, 2 to 5 GB/s each", .preset = "1",
       .bounds = {1, SeriesTracker::most_links},
       .manual = "Connections to the source, up to 64. [Sizing](../performance.md#sizing) says how many"},
      {.name = "reorder_wait", .kind = number, .value_name = "SECONDS",
       .help = "How long to wait for a message that others have overtaken", .preset = "0.25", .bounds = {0, 60},
       .unit = "seconds"},
  };
  // clang-format on
  return keys;
}

MakeLiveSource read_eiger_source(const SettingsTable& settings) {
  return [settings, read = read_eiger_settings(settings)](const LiveContext& context) {
    return std::make_unique<EigerSource>(settings, read, context);
  };
}

}  // namespace ringstream
