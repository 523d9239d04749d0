ringstream_library(transport PUBLIC ringstream::protocol ringstream::settings PRIVATE external::cppzmq)
