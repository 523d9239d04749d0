ringstream_library(offline PUBLIC ringstream::sources)
