# What the tarball is built with. Civetweb is missing because conda-forge lacks it: see scripts/civetweb.
channels: [conda-forge, nodefaults]
dependencies:
  # The glibc of RHEL 8, and the last CUDA that compiles for Volta
  - sysroot_linux-64=2.28
  - cuda-version=12.9
  - cuda-nvcc
  - cuda-cudart-static
  - gxx_linux-64=13
  - cmake
  - ninja
  - patchelf
  - pkg-config

  - cli11
  - cppzmq
  - eigen
  - expat
  - fmt
  # From 0.7 on, its space groups need a library.
  - gemmi <0.7
  - hdf5 >=2 nompi*
  - libcbor
  - libcurl
  - libhwy
  - libpng
  - libtiff
  - libzip
  - lz4-c
  - msgpack-cxx
  - muparser
  - nlohmann_json
  - openssl
  - prometheus-cpp
  # Older releases bring a copy of fmt that clashes with ours.
  - spdlog>=1.14
  - tomlplusplus
  - utfcpp
  - zeromq
  - zlib
  - zstd
