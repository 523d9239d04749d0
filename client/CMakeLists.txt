ringstream_library(client PUBLIC ringstream::protocol PRIVATE external::cppzmq)
