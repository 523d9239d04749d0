find_package(GTest REQUIRED)

# One program for each folder of tests/unit.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/unit" unit/*)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS unit/${folder}/*.cpp)
  if(sources)
    add_executable(test_${folder} ${sources})
    target_link_libraries(test_${folder} PRIVATE
      ringstream::server ringstream::relay ringstream::client ringstream::simulate ringstream::gpu external::cppzmq
      GTest::gmock GTest::gtest_main)
    target_compile_options(test_${folder} PRIVATE $<$<CONFIG:Release>:-O1>)
    add_test(NAME ${folder} COMMAND test_${folder} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  endif()
endforeach()

add_subdirectory(fuzz)
if(RINGSTREAM_SANITIZE)
  add_executable(sanitizer_canary tools/sanitizer_canary.cpp)
  target_link_libraries(sanitizer_canary PRIVATE Threads::Threads)
endif()
