# The interface, the series logic and the files. `reduce_files` needs these, so they are installed.
file(GLOB shared CONFIGURE_DEPENDS source.* file_source.* series/* files/* folder/names.*)
ringstream_library(sources PUBLIC ringstream::pipeline SOURCES ${shared})

# All the rest is the service's alone, with its sockets and metrics.
file(GLOB_RECURSE live CONFIGURE_DEPENDS *.cpp *.hpp)
list(REMOVE_ITEM live ${shared})
ringstream_library(live_sources
  PUBLIC ringstream::sources ringstream::transport ringstream::http external::prometheus
  PRIVATE ringstream::client external::cppzmq EXPAT::EXPAT ZLIB::ZLIB
  SOURCES ${live})
