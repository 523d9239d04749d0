ringstream_library(storage PUBLIC ringstream::reduce PRIVATE HDF5::HDF5 TIFF::TIFF ZLIB::ZLIB OpenSSL::Crypto
  nlohmann_json::nlohmann_json)

# HDF5's error macros name their file. With the whole path, ccache could not share the object between trees.
target_compile_options(ringstream_storage PRIVATE "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
