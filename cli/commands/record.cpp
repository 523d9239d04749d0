#include <limits>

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
                        .overwrite = settings.boolean("overwrite").value_or(false),
                        .series = settings.integer("series", 1, std::numeric_limits<std::int64_t>::max()),
                        .seconds = settings.number("seconds")};
  options.source.may_be_shared = settings.boolean("share_source").value_or(false);
  if (options.seconds <= 0 && options.seconds) settings.refuse("seconds", "a time above 0");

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
  using Kind = SettingKey::Kind;
  Command command{
      .name = "record",
      .summary = "Save a detector's stream exactly as it comes, to replay with `simulate`",
      .examples =
          "  ringstream record --source tcp://eiger:9999 -o scan.rsr --series 1\n"
          "  ringstream simulate scan.rsr\n"
          "A detector deals its messages out among its readers, so the recorder leaves one that has another.",
      .keys = {{"output", Kind::path, "FILE", "The recording to write"},
               {"overwrite", Kind::boolean, "", "Replace the file if it exists"},
               {"series", Kind::value, "N", "Stop after N series have ended (default: on Ctrl-C)"},
               {"seconds", Kind::value, "S", "Stop after S seconds"},
               share_source_key()},
      .short_flags = {{"output", 'o'}},
      .run = run_record};
  command.keys.insert(command.keys.begin(), source_keys().begin(), source_keys().end());
  return command;
}

const Registration record_registration(describe_record);

}  // namespace
}  // namespace ringstream::cli
