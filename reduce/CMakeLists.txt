ringstream_library(reduce PUBLIC ringstream::protocol PRIVATE PkgConfig::HIGHWAY nlohmann_json::nlohmann_json)
