ringstream_library(http PUBLIC ringstream::settings PRIVATE ringstream::client external::prometheus external::civetweb)
