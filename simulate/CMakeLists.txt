ringstream_library(simulate PUBLIC ringstream::reduce ringstream::storage ringstream::transport PRIVATE external::cppzmq nlohmann_json::nlohmann_json)
