ringstream_library(settings PUBLIC ringstream::core nlohmann_json::nlohmann_json PRIVATE ringstream::protocol tomlplusplus::tomlplusplus)
