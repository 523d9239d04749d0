ringstream_library(server PUBLIC ringstream::pipeline PRIVATE ringstream::client external::cppzmq external::msgpack external::prometheus external::civetweb)
