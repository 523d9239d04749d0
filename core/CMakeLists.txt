ringstream_library(core PUBLIC fmt::fmt Threads::Threads PRIVATE spdlog::spdlog external::utfcpp)
target_compile_features(ringstream_core INTERFACE cxx_std_20)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS RINGSTREAM_VERSION="${PROJECT_VERSION}")
