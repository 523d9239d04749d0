ringstream_library(server PUBLIC ringstream::live_sources ringstream::transport ringstream::http PRIVATE ringstream::calibration ringstream::offline ringstream::client external::cppzmq external::msgpack external::prometheus external::civetweb external::zip OpenSSL::Crypto)

# The live view's page is part of the program, so there is nothing to install beside it.
file(GLOB page CONFIGURE_DEPENDS live/page/*)
set(embed "${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake")
set(embedded "${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp")
set(embed_page "${CMAKE_COMMAND}" "-DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/live/page" "-DOUTPUT=${embedded}" -P "${embed}")
add_custom_command(OUTPUT "${embedded}" COMMAND ${embed_page} DEPENDS ${page} "${embed}" VERBATIM)
# clang-tidy reads the sources of a tree that is configured but never built.
if(NOT EXISTS "${embedded}")
  execute_process(COMMAND ${embed_page} COMMAND_ERROR_IS_FATAL ANY)
endif()
target_sources(ringstream_server PRIVATE "${embedded}")
set_source_files_properties("${embedded}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The API's description is served by the program, so it becomes a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS control/openapi.json)
file(READ control/openapi.json openapi)
file(CONFIGURE OUTPUT generated/openapi.inc CONTENT "R\"json(@openapi@)json\"\n" @ONLY)
target_include_directories(ringstream_server PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
