#include "pipeline/export/export_file.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <unordered_set>

#include "core/errors.hpp"
#include "pipeline/export/exporter.hpp"
#include "pipeline/export/text_folder.hpp"
#include "storage/hdf5/input_file.hpp"

namespace ringstream {
namespace {

void require_result_file(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) throw InputError("{} does not exist", path);
  if (is_result_file(path)) return;
  if (hdf5::is_hdf5_file(path)) {
    // It may be a damaged result, and then this says what is wrong.
    const hdf5::Lock lock;
    std::ignore = hdf5::open_input_file(path);
  }
  throw InputError("{} is not a result of reduce or serve; to export raw frames, use reduce with --export", path);
}

/// The format that `-o` names by its ending, as in `-o pattern.xy`. Empty if it is a folder.
std::string format_of_output_file(const SettingsTable& settings) {
  const std::filesystem::path output = settings.text("output").value_or("");
  if (std::error_code ignored; std::filesystem::is_directory(output, ignored) || !output.has_extension()) return "";
  const std::string ending = output.extension().string().substr(1);
  const std::string formats = fmt::format("|{}|", settings.declaration("to").value_name);
  return formats.find('|' + ending + '|') == std::string::npos ? "" : ending;
}

/// `file_format` is that of the only file, or empty if the output is a folder.
ExportOptions options_of_export_command(const SettingsTable& settings, const std::string& file_format) {
  const bool is_one_file = !file_format.empty();
  if (is_one_file && settings.has("to") && settings.texts("to") != std::vector{file_format}) {
    settings.refuse("output", "a folder, or a file whose ending is the format of --to");
  }
  ExportOptions options =
      read_export_options(is_one_file ? settings.with("to", file_format) : settings, "to", "reduction", "name");
  if (options.formats.empty())
    throw InputError("no format is named; expected --to {}", settings.declaration("to").value_name);
  if (const std::optional<std::string> list = settings.text("frames")) {
    options.frames = FrameList::parse(*list);
    if (!options.frames) settings.refuse("frames", FrameList::form);
  }
  return options;
}

}  // namespace

std::span<const SettingKey> export_command_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "to", .kind = values, .value_name = "xy|xye|chi|fxye|qye|dat|txt|csv|nxcansas",
       .help = "The format, or several with commas between them"},
      {.name = "reduction", .kind = values, .value_name = "NAME",
       .help = "Only this reduction, or NAME.ARRAY of it; may be repeated", .if_unset = "all"},
      {.name = "frames", .kind = value, .value_name = "LIST",
       .help = "Only these frames of each input, as in 100:200 or 1,5,10:200:2. A sum goes by its first frame", .only_once = true,
       .if_unset = "all"},
      {.name = "output", .kind = path, .value_name = "DIR|FILE", .help = "Where the files go, or the name of the only one, as pattern.xy",
       .if_unset = "FILE_text beside the file"},
      {.name = "name", .kind = value, .value_name = "TEMPLATE",
       .help = "The files' names: auto, plain, or such as {sample}_{frame}_{temperature}", .preset = "auto",
       .manual = "The files' [names](export.md#names)"},
      {.name = "overwrite", .kind = boolean, .help = "Replace files of the same names"},
  };
  // clang-format on
  return keys;
}

ExportReport export_files(std::span<const std::string> results, const SettingsTable& settings,
                          const std::function<bool()>& stop) {
  if (results.empty()) throw InputError("no file is named; expected a result of reduce or serve");
  const std::string file_format = format_of_output_file(settings);
  const bool is_one_file = !file_format.empty();
  const ExportOptions options = options_of_export_command(settings, file_format);
  const bool overwrite = settings.get<bool>("overwrite");

  using Create = std::function<std::optional<NewFile>(const std::filesystem::path&)>;
  const auto exporter_of = [&](const std::filesystem::path& result, const Create& create) {
    const std::filesystem::path folder =
        settings.text("output").value_or(result.parent_path() / result.stem() += "_text");
    return Exporter(result, result.stem(), options, [=](const std::string& subfolder, const std::string& name) {
      return create(is_one_file ? folder : (folder / subfolder / name).lexically_normal());
    });
  };

  // Once without writing, so that a name that is taken stops it before the first file.
  std::unordered_set<std::string> names;
  const std::string_view choice = is_one_file ? "name" : "folder";
  const Create try_name = [&](const std::filesystem::path& path) {
    if (is_one_file && !names.empty()) {
      throw InputError(
          "there is more than one file to write, so {} will not do; choose one with --frames and --reduction, or name "
          "a folder",
          path.string());
    }
    if (!names.insert(path).second) throw InputError("two of the results would be exported to {}", path.string());
    std::error_code ignored;
    if (!std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) return std::nullopt;
    refuse_to_export_over_data(path);
    if (!overwrite) throw InputError("{} exists; choose another {}, or pass --overwrite", path.string(), choice);
    return std::nullopt;
  };
  for (const std::string& result : results) {
    require_result_file(result);
    const std::size_t before = names.size();
    Exporter trial = exporter_of(result, try_name);
    trial.check();
    if (!trial.run(stop)) return {.stopped = true};
    if (names.size() == before) {
      throw InputError("{} has no results to export{}", result, settings.has("frames") ? " among those frames" : "");
    }
  }

  ExportReport report;
  std::filesystem::path made;
  const Create create = [&](const std::filesystem::path& path) {
    std::error_code error;
    if (path.has_parent_path() && made != path.parent_path())
      std::filesystem::create_directories(made = path.parent_path(), error);
    if (error) throw InputError("cannot make the folder {}: {}", made.string(), error.message());
    std::optional file = NewFile::create(path, overwrite);
    report.files.push_back(path);
    return file;
  };
  for (const std::string& result : results) report.stopped = report.stopped || !exporter_of(result, create).run(stop);
  // A table that was cut short is removed.
  if (report.stopped)
    std::erase_if(report.files, [](const std::string& file) { return !std::filesystem::exists(file); });
  return report;
}

}  // namespace ringstream
