#include "cli/command.hpp"
#include "cli/stop_signal.hpp"
#include "core/errors.hpp"
#include "simulate/recorder.hpp"
#include "transport/departure.hpp"
#include "transport/source_settings.hpp"

namespace ringstream::cli {
namespace {

int run_record(const Invocation& invocation) {
  const SettingsTable& settings = invocation.settings;
  const auto output = settings.text("output");
  if (!settings.has("source"))
    throw InputError("--source is missing; expected the detector's socket, such as tcp://eiger:9999");
  if (!output) throw InputError("--output is missing; expected the file to write");
  RecordOptions options{.source = read_source(settings),
                        .path = *output,
                        .overwrite = settings.get<bool>("overwrite"),
                        .series = settings.find<std::uint64_t>("series"),
                        .seconds = settings.find<double>("seconds")};
  options.source.may_be_shared = settings.get<bool>("share_source");

  const RecordReport report = record_stream(options, stop_on_signal());
  fmt::print("{}: {} messages, {} images, {} ended series, {:.1f} MB\n", options.path, report.messages, report.images,
             report.ended_series, static_cast<double>(report.bytes) / 1e6);
  if (report.sign_of_sharing) {
    throw IoError(
        "left the source, which another consumer shares: {}. The messages that were taken from it are in {}. {}"
        "Record behind `ringstream relay`, or with --share-source if sharing is meant",
        *report.sign_of_sharing, options.path, report.left_in_a_gap ? "" : no_gap_notice);
  }
  if (report.refused > 0)
    throw IoError("the recording has gaps: {} messages were refused or cut short", report.refused);
  return report.messages == 0 || report.ended_series < options.series.value_or(0) ? exit_failed : exit_done;
}

Command describe_record() {
  using enum SettingKey::Kind;
  // clang-format off
  static const SettingKey own[] = {
      {.name = "output", .kind = path, .value_name = "FILE", .help = "The recording to write"},
      {.name = "overwrite", .kind = boolean, .help = "Replace the file if it exists"},
      {.name = "series", .kind = integer, .value_name = "N", .help = "Stop after N series have ended",
       .if_unset = "on Ctrl-C", .bounds = {1}},
      {.name = "seconds", .kind = number, .value_name = "S", .help = "Stop after S seconds",
       .bounds = {.least = 0, .least_is_excluded = true}, .unit = "seconds"},
      share_source_key(),
  };
  // clang-format on
  return {.name = "record",
          .summary = "Save a detector's stream exactly as it comes, to replay with `simulate`",
          .examples =
              "  ringstream record --source tcp://eiger:9999 -o scan.rsr --series 1\n"
              "  ringstream simulate scan.rsr\n"
              "A detector deals its messages out among its readers, so the recorder leaves one that has another.",
          .keys = joined_keys({source_keys(), own}),
          .short_flags = {{"output", 'o'}},
          .run = run_record};
}

const Registration record_registration(describe_record);

}  // namespace
}  // namespace ringstream::cli
