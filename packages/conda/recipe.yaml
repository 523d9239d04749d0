# For rattler-build, which `scripts/package --conda` runs. One package holds the program and the Python package.
package:
  name: ringstream
  version: "0.1.0"

source:
  path: ../..

build:
  number: 0
  string: ${{ "cpu" if cuda_version == "none" else "cuda" }}_h${{ hash }}_0
  script:
    file: build.sh
    env:
      RINGSTREAM_CUDA: ${{ "OFF" if cuda_version == "none" else "ON" }}
  variant:
    # The one with CUDA also runs without a GPU, so it is taken where a channel has both.
    down_prioritize_variant: ${{ 1 if cuda_version == "none" else 0 }}
  dynamic_linking:
    # pvxs and its plug-in find each other in their own folder, and must not find the environment's pvxs first.
    binary_relocation: [bin/ringstream, "**/_core*.so"]

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake
    - ninja
    - pkg-config
    - if: cuda_version != "none"
      then:
        - cuda-version ${{ cuda_version }}.*
        - cuda-nvcc
  host:
    - python
    - pip
    - if: cuda_version != "none"
      then:
        - cuda-version ${{ cuda_version }}.*
        - cuda-cudart-static
    - cli11
    - cppzmq
    - eigen
    - expat
    - fmt
    # From 0.7 on, its space groups need a library.
    - gemmi <0.7
    - hdf5
    - hdf5 * nompi*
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
    - spdlog >=1.14
    - tomlplusplus
    - utfcpp
    - zeromq
    - zlib
    - zstd
  run:
    - python
    - msgpack-python >=1.0
    - numpy >=1.24
    - pyzmq >=25
  ignore_run_exports:
    # Only headers, or linked in.
    from_package: [cuda-nvcc, cuda-cudart-static, cuda-version, eigen, gemmi]

tests:
  - python:
      imports: [ringstream, ringstream._core]
      pip_check: false
  - script:
      - ringstream demo --seconds 1 --model Pilatus100k --device cpu

about:
  summary: Live X-ray data reduction on a GPU or the CPU
  license: MIT
  license_file: [LICENSE, LICENSE.civetweb]
