# Override these with `--variant NAME=VALUE`. `--variant cuda_version=none` builds the CPU engine alone.
python: ["3.12"]
# The last that compiles for Volta
cuda_version: ["12.9"]
# An environment holds one HDF5, so this must be the one that its h5py and hdf5plugin were built with.
hdf5: ["1.14.6"]
c_compiler_version: ["13"]
cxx_compiler_version: ["13"]
# The glibc of RHEL 8
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
