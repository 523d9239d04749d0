ringstream_library(bench PUBLIC ringstream::server ringstream::client ringstream::simulate PRIVATE external::cppzmq)
