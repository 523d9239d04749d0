ringstream_library(gpu SOURCES without_cuda.cpp PUBLIC ringstream::reduce)
