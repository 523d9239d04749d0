ringstream_library(client PUBLIC ringstream::protocol PRIVATE external::cppzmq external::civetweb nlohmann_json::nlohmann_json)
