#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>

namespace ringstream {

/// Throws `InputError`, naming the file and line.
nlohmann::json read_toml_file(const std::filesystem::path& file);

}  // namespace ringstream
