#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringstream {

/// A setting: `name` in the TOML file, and the same with dashes as a flag.
struct SettingKey {
  enum class Kind : std::uint8_t {
    boolean,    ///< `--name` and `--no-name`
    value,      ///< `--name VALUE`
    values,     ///< `--name VALUE`, which may be repeated
    path,       ///< A value that in a file is relative to that file
    paths,      ///< The same, repeatable
    file_only,  ///< A table, with no flag
  };

  std::string_view name;
  Kind kind = Kind::value;
  std::string_view value_name;
  std::string_view help;
  /// Whoever gives it twice may mean both, as of two ranges or two files, so the last does not simply win.
  bool only_once = kind == Kind::path;
};

/// Settings from a file, flags or JSON, read by type. Text is converted, so `--bins 200` and `bins = 200` are alike.
/// Every reader throws `InputError`, naming the key, where it was set, and what was expected.
class SettingsTable {
 public:
  SettingsTable();

  /// Flags, by key name, win over the file. It is an error if a key is not among `keys`, or is `only_once` and given
  /// two values.
  static SettingsTable load(const std::optional<std::filesystem::path>& file,
                            const std::map<std::string, std::vector<std::string>>& flags,
                            std::span<const SettingKey> keys);
  static SettingsTable from_json(const nlohmann::json& document, std::span<const SettingKey> keys);

  /// With the `values` whose keys are not set here. `origins` has what `where` says of each.
  [[nodiscard]] SettingsTable over(const nlohmann::json& values,
                                   const std::map<std::string, std::string>& origins) const;
  /// Whether `over` added it.
  [[nodiscard]] bool is_from_below(std::string_view key) const;

  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] std::optional<bool> boolean(std::string_view key) const;
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view key, std::int64_t least, std::int64_t most) const;
  [[nodiscard]] std::optional<double> number(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> text(std::string_view key) const;
  /// One text or a list of them.
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;
  /// The index of the value among `choices`.
  [[nodiscard]] std::optional<std::size_t> choice(std::string_view key,
                                                  std::initializer_list<std::string_view> choices) const;
  /// The keys that are set, in alphabetical order.
  [[nodiscard]] std::vector<std::string> names() const;
  /// A table within this one; empty if it is not set. If `keys` are given, no others are allowed.
  [[nodiscard]] SettingsTable table(std::string_view key, std::span<const SettingKey> keys = {}) const;
  [[nodiscard]] const nlohmann::json& json() const;

  /// The file that it was loaded from, if any.
  [[nodiscard]] const std::optional<std::filesystem::path>& file() const;
  [[nodiscard]] bool from_flag(std::string_view key) const;
  /// How the user set it: "--bins" or "bins in setup.toml".
  [[nodiscard]] std::string where(std::string_view key) const;
  [[noreturn]] void refuse(std::string_view key, std::string_view expected) const;

 private:
  struct State;
  explicit SettingsTable(State state);

  std::shared_ptr<const State> state_;
};

}  // namespace ringstream
