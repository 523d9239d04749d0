#!/bin/bash
# rattler-build runs this in a copy of the source tree, with the libraries in $PREFIX.
set -euo pipefail

# pip fetches what conda-forge has in no fitting form: pvxs with its own string ABI, and the pinned tools.
unset PIP_NO_INDEX PIP_NO_DEPENDENCIES PIP_IGNORE_INSTALLED PIP_NO_BUILD_ISOLATION
# Activating nvcc may set this, to cards older than our kernels allow. cmake/Cuda.cmake chooses them.
unset CUDAARCHS

civetweb="${RINGSTREAM_CIVETWEB:-$PWD/build-civetweb/source}"
scripts/civetweb "$civetweb" build-civetweb
cp "$civetweb/LICENSE.md" LICENSE.civetweb

export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL="${CMAKE_BUILD_PARALLEL_LEVEL:-$CPU_COUNT}"
export CMAKE_ARGS="$CMAKE_ARGS -DCMAKE_UNITY_BUILD=ON -DRINGSTREAM_CUDA=$RINGSTREAM_CUDA -DHDF5_ROOT=$PREFIX
  -Dcivetweb_INCLUDE_DIR=$PWD/build-civetweb/include -Dcivetweb_LIBRARY=$PWD/build-civetweb/lib/libcivetweb.a
  -DCMAKE_CXX_STANDARD_LIBRARIES=-ldl"
"$PYTHON" -m pip install --verbose --no-deps . \
  --config-settings 'build.targets=_core;ringstream;ringstream_manual'

# The compiled program takes the place of the script that starts Python for it.
rm "$PREFIX/bin/ringstream"
cmake --install build-wheel --component program --strip --prefix "$PREFIX"
