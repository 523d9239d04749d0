# A project of its own, built against an installed Ringstream:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(RingstreamExamples LANGUAGES CXX)

find_package(Ringstream 0.1 REQUIRED)

add_executable(follow_peak follow_peak.cpp)
target_link_libraries(follow_peak PRIVATE ringstream::client)

add_executable(integrate_chunk integrate_chunk.cpp)
target_link_libraries(integrate_chunk PRIVATE ringstream::pipeline)
