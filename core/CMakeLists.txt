ringstream_library(core PUBLIC fmt::fmt Threads::Threads PRIVATE spdlog::spdlog)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS RINGSTREAM_VERSION="${PROJECT_VERSION}")
