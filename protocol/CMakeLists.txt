ringstream_library(protocol
  PUBLIC ringstream::core
  PRIVATE PkgConfig::LZ4 PkgConfig::ZSTD PkgConfig::CBOR PkgConfig::HIGHWAY external::msgpack
          OpenSSL::Crypto external::utfcpp nlohmann_json::nlohmann_json)
