ringstream_library(client PUBLIC ringstream::protocol PRIVATE external::cppzmq PkgConfig::CURL nlohmann_json::nlohmann_json)
