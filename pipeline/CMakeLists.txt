ringstream_library(pipeline
  PUBLIC ringstream::reduce ringstream::storage nlohmann_json::nlohmann_json
  PRIVATE ringstream::gpu tomlplusplus::tomlplusplus)
