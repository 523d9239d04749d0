#pragma once

#include "server/control/layered_settings.hpp"
#include "sources/values/value_joiner.hpp"

namespace ringstream::control {

/// What a service is doing, as a settings file with which `reduce` and `serve` do the same.
class Setup {
 public:
  /// `at_start` has the service's file and flags, and there is a joiner for each detector.
  Setup(const LayeredSettings& layers, const SettingsTable& at_start, const std::filesystem::path& uploads,
        std::span<const std::shared_ptr<ValueJoiner>> joiners);

  /// It begins with the notes.
  [[nodiscard]] std::string toml() const;

  /// The uploads in use, by the relative names that the file has for them.
  std::map<std::string, std::filesystem::path> files;
  /// Sentences on what the file does not repeat by itself.
  std::vector<std::string> notes;

 private:
  void leave_out_operators(const LayeredSettings& layers);
  void gather_files(const LayeredSettings& layers, const std::filesystem::path& uploads);
  /// These two rewrite `table`, which is the top level or a detector's. `given` is what held there at the start.
  void settle_paths(Json& table, const SettingsTable& given);
  void carry_values(Json& table, const SettingsTable& given, const ReductionRequest& request,
                    const ValueJoiner& joiner);
  void note(std::string sentence);

  Json settings_;
  /// Settings that are shown as comments.
  Json left_out_ = Json::object();
  std::uint64_t revision_;
};

}  // namespace ringstream::control
