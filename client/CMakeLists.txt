ringstream_library(client PUBLIC ringstream::protocol PRIVATE external::cppzmq CURL::libcurl nlohmann_json::nlohmann_json)
