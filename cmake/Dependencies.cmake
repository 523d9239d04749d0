# The libraries of scripts/install-dependencies. The installed CMake package finds them with this file too.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(CBOR REQUIRED IMPORTED_TARGET libcbor)
pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET libhwy libhwy-contrib)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(TIFF REQUIRED)
find_package(ZLIB REQUIRED)
find_package(CURL 7.87 REQUIRED)
# For base64. libcurl brings it into the process anyway.
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# The one that scripts/hdf5 builds, where the system's is too old.
if(ringstream_own_hdf5)
  find_library(SZIP_LIBRARY sz REQUIRED)
  add_library(HDF5::HDF5 STATIC IMPORTED)
  set_target_properties(HDF5::HDF5 PROPERTIES IMPORTED_LOCATION "${ringstream_own_hdf5}"
    INTERFACE_LINK_LIBRARIES "ZLIB::ZLIB;${SZIP_LIBRARY};Threads::Threads;${CMAKE_DL_LIBS};m")
  target_include_directories(HDF5::HDF5 INTERFACE ${ringstream_own_hdf5_headers})
else()
  find_package(HDF5 1.14 REQUIRED COMPONENTS C)
endif()

# These come without a package file that works on every release of Debian and Ubuntu.
function(ringstream_find name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  add_library(external::${name} INTERFACE IMPORTED)
  target_include_directories(external::${name} INTERFACE "${${name}_INCLUDE_DIR}")
  foreach(library ${ARGN})
    find_library(${library}_LIBRARY ${library} REQUIRED)
    target_link_libraries(external::${name} INTERFACE "${${library}_LIBRARY}")
  endforeach()
endfunction()

# pkg-config gives ZeroMQ flags that CMake 3.25 orders anew on its second run, after which everything is compiled again.
ringstream_find(cppzmq zmq.hpp zmq)
ringstream_find(msgpack msgpack.hpp)
target_compile_definitions(external::msgpack INTERFACE MSGPACK_NO_BOOST)
ringstream_find(utfcpp utf8.h)
ringstream_find(muparser muParser.h muparser)

# Only the program needs these.
if(NOT CMAKE_FIND_PACKAGE_NAME)
  find_package(CLI11 REQUIRED)
  find_package(Eigen3 REQUIRED NO_MODULE)
  find_package(EXPAT REQUIRED)
  find_package(PNG REQUIRED)
  ringstream_find(zip zip.h zip)
  ringstream_find(gemmi gemmi/cif.hpp)
  ringstream_find(civetweb civetweb.h civetweb)
  ringstream_find(prometheus prometheus/registry.h prometheus-cpp-core)
endif()
