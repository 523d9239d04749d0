ringstream_library(server PUBLIC ringstream::pipeline PRIVATE ringstream::client external::cppzmq external::msgpack external::prometheus external::civetweb)

# The live view's page is part of the program, so there is nothing to install beside it.
file(GLOB page CONFIGURE_DEPENDS live/page/*)
set(embed "${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake")
add_custom_command(
  OUTPUT page_files.cpp
  COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/live/page" -DOUTPUT=page_files.cpp -P "${embed}"
  DEPENDS ${page} "${embed}"
  VERBATIM)
target_sources(ringstream_server PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp")
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The API's description is served by the program, so it becomes a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS control/openapi.json)
file(READ control/openapi.json openapi)
file(CONFIGURE OUTPUT generated/openapi.inc CONTENT "R\"json(@openapi@)json\"\n" @ONLY)
target_include_directories(ringstream_server PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
