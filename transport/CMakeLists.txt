ringstream_library(transport PUBLIC ringstream::protocol PRIVATE external::cppzmq)
