# What `cmake --install` leaves: the components `program` and `development`.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(docs "${CMAKE_INSTALL_DATAROOTDIR}/doc/ringstream")

# A library from outside the system's folders, such as a newer HDF5, must still be found afterwards.
set_target_properties(ringstream PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ringstream COMPONENT program)
if(RINGSTREAM_EPICS)
  ringstream_install_epics(lib/ringstream "${docs}" COMPONENT program)
endif()
if(RINGSTREAM_MANUAL)
  install(DIRECTORY "${ringstream_manual_site}" DESTINATION share/ringstream COMPONENT program)
endif()
install(FILES README.md CHANGELOG.md LICENSE DESTINATION "${docs}" COMPONENT program)
install(DIRECTORY docs deploy examples DESTINATION "${docs}" COMPONENT program PATTERN __pycache__ EXCLUDE)
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system COMPONENT program FILES_MATCHING PATTERN *.service)
install(FILES deploy/systemd/ringstream.sysusers DESTINATION lib/sysusers.d RENAME ringstream.conf COMPONENT program)

# Installs what the program prints when it is given the further arguments.
function(ringstream_install_printed folder name)
  set(file "${PROJECT_BINARY_DIR}/printed/${name}")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/printed")
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:ringstream>\" ${ARGN} OUTPUT_FILE \"${file}\"
                                COMMAND_ERROR_IS_FATAL ANY)" COMPONENT program)
  install(FILES "${file}" DESTINATION "${folder}" COMPONENT program)
endfunction()

set(zsh_functions site-functions)
if(RINGSTREAM_DEB)
  set(zsh_functions vendor-completions)
endif()
ringstream_install_printed("${CMAKE_INSTALL_MANDIR}/man1" ringstream.1 "manual")
ringstream_install_printed("${CMAKE_INSTALL_DATAROOTDIR}/bash-completion/completions" ringstream "completion bash")
ringstream_install_printed("${CMAKE_INSTALL_DATAROOTDIR}/zsh/${zsh_functions}" _ringstream "completion zsh")
ringstream_install_printed("${CMAKE_INSTALL_DATAROOTDIR}/fish/vendor_completions.d" ringstream.fish "completion fish")

set(headers "${CMAKE_INSTALL_INCLUDEDIR}/ringstream")
set(archives "${CMAKE_INSTALL_LIBDIR}/ringstream")
set(cmake_package "${CMAKE_INSTALL_LIBDIR}/cmake/Ringstream")

get_property(libraries GLOBAL PROPERTY RINGSTREAM_LIBRARIES)
# These are parts of the program, with no interface for others.
list(REMOVE_ITEM libraries live_sources calibration server relay http transport simulate bench)
foreach(library IN LISTS libraries)
  set_target_properties(ringstream_${library} PROPERTIES EXPORT_NAME ${library})
  install(TARGETS ringstream_${library} EXPORT RingstreamTargets
    ARCHIVE DESTINATION "${archives}" COMPONENT development
    INCLUDES DESTINATION "${headers}")
endforeach()
# To others, ringstream::pipeline is all that reduces, files included.
set_target_properties(ringstream_pipeline PROPERTIES EXPORT_NAME stages)
set_target_properties(ringstream_offline PROPERTIES EXPORT_NAME pipeline)

# Those that the manual and examples/cpp name.
set(public_headers
  client/control_client.hpp client/subscriber.hpp core/errors.hpp
  pipeline/engine_choice.hpp pipeline/files/reduce_files.hpp pipeline/settings/reduction_settings.hpp
  protocol/chunk.hpp reduce/engine/engine.hpp storage/frames/frame_file.hpp)
install(CODE "
  set(public_headers ${public_headers})
  set(source \"${PROJECT_SOURCE_DIR}\")
  get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
  get_filename_component(destination \"${headers}\" ABSOLUTE BASE_DIR \"\${prefix}\")
  include(\"${PROJECT_SOURCE_DIR}/cmake/InstallHeaders.cmake\")" COMPONENT development)
if(RINGSTREAM_HAS_CUDA)
  # With the runtime beside our libraries, whoever links them needs no toolkit.
  get_target_property(cuda_runtime CUDA::cudart_static IMPORTED_LOCATION)
  file(REAL_PATH "${cuda_runtime}" cuda_runtime)
  install(FILES "${cuda_runtime}" DESTINATION "${archives}" COMPONENT development)
endif()
if(ringstream_own_hdf5)
  install(FILES "${ringstream_own_hdf5}" DESTINATION "${archives}" COMPONENT development)
  install(FILES "${RINGSTREAM_HDF5_FOLDER}/share/COPYING" DESTINATION "${docs}" RENAME LICENSE.hdf5 COMPONENT program)
endif()

configure_package_config_file(cmake/RingstreamConfig.cmake.in package/RingstreamConfig.cmake
  INSTALL_DESTINATION "${cmake_package}" PATH_VARS archives)
write_basic_package_version_file(package/RingstreamConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT RingstreamTargets NAMESPACE ringstream:: DESTINATION "${cmake_package}" COMPONENT development)
install(FILES
  "${PROJECT_BINARY_DIR}/package/RingstreamConfig.cmake" "${PROJECT_BINARY_DIR}/package/RingstreamConfigVersion.cmake"
  cmake/Dependencies.cmake
  DESTINATION "${cmake_package}" COMPONENT development)
