ringstream_library(pipeline
  PUBLIC ringstream::products
  PRIVATE ringstream::gpu)
