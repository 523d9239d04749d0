#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace ringstream::control {

/// The bytes of a ZIP file with these texts and files, each by its name in it. Throws `IoError`.
std::string zip_archive(const std::map<std::string, std::string>& texts,
                        const std::map<std::string, std::filesystem::path>& files);

}  // namespace ringstream::control
