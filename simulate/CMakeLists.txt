ringstream_library(simulate PUBLIC ringstream::reduce ringstream::storage PRIVATE external::cppzmq nlohmann_json::nlohmann_json)
