ringstream_library(settings PUBLIC ringstream::reduce nlohmann_json::nlohmann_json PRIVATE tomlplusplus::tomlplusplus)
