ringstream_library(relay PUBLIC ringstream::transport PRIVATE ringstream::http ringstream::storage external::cppzmq
  external::prometheus)
