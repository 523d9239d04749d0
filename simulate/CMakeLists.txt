ringstream_library(simulate PUBLIC ringstream::reduce ringstream::storage ringstream::transport ringstream::http
  PRIVATE external::cppzmq)
