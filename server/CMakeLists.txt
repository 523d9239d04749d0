ringstream_library(server PUBLIC ringstream::pipeline PRIVATE external::cppzmq external::msgpack external::prometheus external::civetweb)
