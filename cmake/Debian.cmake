# Lets cpack make ringstream.deb of the component `program`, and ringstream-dev.deb of `development`.

set(debian "${PROJECT_BINARY_DIR}/debian")
# The project has no address of its own. Whoever builds the package can give theirs.
set(maintainer "The Ringstream authors")
set(changelog_author "${maintainer} <>")
if(DEFINED ENV{DEBFULLNAME} AND DEFINED ENV{DEBEMAIL})
  set(maintainer "$ENV{DEBFULLNAME} <$ENV{DEBEMAIL}>")
  set(changelog_author "${maintainer}")
endif()
set_target_properties(ringstream PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)

file(READ LICENSE licence)
if(RINGSTREAM_HAS_CUDA)
  string(APPEND licence "\nIt includes NVIDIA's CUDA runtime, under the licence of the CUDA toolkit.\n")
endif()
if(RINGSTREAM_EPICS)
  string(APPEND licence "\nIt includes pvxs, part of EPICS Base, and libevent, under the files LICENSE.* of the package ringstream.\n")
endif()
file(WRITE "${debian}/copyright" "${licence}")
string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE "${debian}/changelog"
  "ringstream (${PROJECT_VERSION}) unstable; urgency=medium\n\n  * Ringstream ${PROJECT_VERSION}.\n\n -- ${changelog_author}  ${now}\n")
execute_process(COMMAND gzip -9nf "${debian}/changelog" COMMAND_ERROR_IS_FATAL ANY)
install(FILES "${debian}/copyright" "${debian}/changelog.gz" DESTINATION share/doc/ringstream COMPONENT program)
install(FILES "${debian}/copyright" "${debian}/changelog.gz" DESTINATION share/doc/ringstream-dev COMPONENT development)
install(DIRECTORY DESTINATION /etc/ringstream COMPONENT program)
install(CODE [[execute_process(COMMAND gzip -9nf "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/man/man1/ringstream.1"
                               COMMAND_ERROR_IS_FATAL ANY)]] COMPONENT program)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL program development)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "live X-ray data reduction on a GPU or the CPU")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "${maintainer}")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME ringstream)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS ON)
foreach(script postinst postrm)
  list(APPEND CPACK_DEBIAN_PROGRAM_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/packages/debian/${script}")
endforeach()
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "\
Ringstream takes a detector's compressed frames from ZeroMQ, EPICS or files,
integrates them azimuthally, and publishes or saves the patterns.

${RINGSTREAM_CUDA_SUMMARY}.")

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME ringstream-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
# What Dependencies.cmake looks for when the installed package includes it.
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS "cppzmq-dev, libaec-dev, libcbor-dev, libcurl4-openssl-dev, \
libfmt-dev, libhdf5-dev, libhwy-dev, liblz4-dev, libmsgpack-cxx-dev, libmuparser-dev, libspdlog-dev, libssl-dev, \
libtiff-dev, libtomlplusplus-dev, libutfcpp-dev, libzmq3-dev, libzstd-dev, nlohmann-json3-dev, pkg-config, zlib1g-dev")
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "\
Headers, static libraries and a CMake package, for C++ programs that subscribe
to a Ringstream service or use its engines.")

include(CPack)
