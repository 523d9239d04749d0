ringstream_library(pipeline
  PUBLIC ringstream::reduce ringstream::storage ringstream::settings
  PRIVATE ringstream::gpu)
