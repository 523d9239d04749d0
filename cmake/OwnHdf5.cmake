# Where the system's HDF5 is older than 1.14, builds one and sets `ringstream_own_hdf5` and its headers.

set(RINGSTREAM_HDF5_FOLDER "${PROJECT_SOURCE_DIR}/build-hdf5" CACHE PATH "Where HDF5 is built if the system's is too old")
if(HDF5_ROOT OR DEFINED ENV{HDF5_ROOT})
  return()
endif()

if(NOT EXISTS "${RINGSTREAM_HDF5_FOLDER}/lib/libhdf5.a")
  find_package(HDF5 1.14 QUIET COMPONENTS C)
  if(HDF5_FOUND)
    return()
  endif()
  execute_process(COMMAND "${PROJECT_SOURCE_DIR}/scripts/hdf5" "${RINGSTREAM_HDF5_FOLDER}" RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "HDF5 1.14 or later is needed. Install one, from conda-forge for example, and set HDF5_ROOT.")
  endif()
endif()

set(ringstream_own_hdf5 "${RINGSTREAM_HDF5_FOLDER}/lib/libhdf5.a")
# Under the same relative path in every tree, so that ccache finds the objects of another.
set(ringstream_own_hdf5_headers "${PROJECT_BINARY_DIR}/hdf5-headers")
file(COPY "${RINGSTREAM_HDF5_FOLDER}/include/" DESTINATION "${ringstream_own_hdf5_headers}")
