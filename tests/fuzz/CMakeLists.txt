file(GLOB targets CONFIGURE_DEPENDS *_targets.cpp)
list(APPEND targets target.cpp ../unit/engine/reference_decoder.cpp)
set(libraries PkgConfig::LZ4 HDF5::HDF5 TIFF::TIFF ZLIB::ZLIB nlohmann_json::nlohmann_json)

if(NOT RINGSTREAM_FUZZER)
  # fuzzer.cpp is here only so that every build compiles it.
  add_executable(test_fuzz ${targets} frame_files_test.cpp limits_test.cpp replay_test.cpp fuzzer.cpp)
  target_link_libraries(test_fuzz PRIVATE ringstream::server ${libraries} GTest::gmock GTest::gtest_main)
  target_compile_options(test_fuzz PRIVATE -O0)
  add_test(NAME fuzz COMMAND test_fuzz WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  return()
endif()

# The parsers and what they call, which is a fifth of the libraries that they lie in.
set(parsers
  core/data_type.cpp core/log.cpp core/text_file.cpp protocol/*.cpp protocol/parse/*.cpp
  reduce/geometry/attenuation.cpp reduce/geometry/detector*.cpp reduce/geometry/poni*.cpp reduce/geometry/units.cpp
  reduce/geometry/pixel_positions.cpp reduce/geometry/spline*.cpp reduce/geometry/uneven_detectors.cpp reduce/motion/*.cpp
  storage/hdf5/filters.cpp storage/hdf5/library.cpp storage/hdf5/types.cpp storage/recording/*.cpp
  core/descriptor.cpp storage/frames/units.cpp storage/images/cbf.cpp storage/images/edf.cpp
  storage/images/file_bytes.cpp storage/images/fit2d.cpp storage/images/header_fields.cpp
  storage/images/image_header.cpp storage/images/image_stack.cpp storage/images/image_writer.cpp storage/images/npy.cpp
  storage/images/samples.cpp storage/images/stored_image.cpp storage/images/tiff*.cpp
  core/dates.cpp storage/logs/log_table.cpp storage/logs/text_log.cpp storage/logs/value_log.cpp
  storage/text/curve*.cpp pipeline/saving/name_template.cpp
  sources/pva/inferred_series.cpp sources/pva/nd_array.cpp sources/pva/update_order.cpp
  transport/shared_memory.cpp
  http/web_socket.cpp sources/values/value_message.cpp sources/values/panda_stream.cpp sources/values/capture_queue.cpp)
list(TRANSFORM parsers PREPEND "${PROJECT_SOURCE_DIR}/")
file(GLOB parsers CONFIGURE_DEPENDS ${parsers})
add_executable(fuzzer ${parsers} ${targets} fuzzer.cpp)
target_include_directories(fuzzer PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(fuzzer PRIVATE -O1)
set_source_files_properties(${parsers} PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzzer PRIVATE
  ${libraries} fmt::fmt spdlog::spdlog PkgConfig::ZSTD PkgConfig::CBOR PkgConfig::HIGHWAY external::msgpack
  EXPAT::EXPAT OpenSSL::Crypto external::utfcpp external::civetweb external::muparser)
