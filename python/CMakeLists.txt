# Leaves the importable package in the build tree as python/ringstream, and installs it for a wheel.

if(Python_EXECUTABLE)
  cmake_path(ABSOLUTE_PATH Python_EXECUTABLE BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# nanobind is only source code, so the project's own environment can supply it to any other Python.
foreach(python "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/.venv/bin/python")
  if(NOT nanobind_ROOT AND NOT installed)
    execute_process(COMMAND "${python}" -m nanobind --cmake_dir
      OUTPUT_VARIABLE installed OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
endforeach()
if(installed)
  # pip installs it under a new path for every build, which ccache would take for other source code.
  cmake_path(GET installed PARENT_PATH installed)
  file(COPY "${installed}/" DESTINATION "${CMAKE_CURRENT_BINARY_DIR}/nanobind-source"
    NO_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
  set(nanobind_DIR "${CMAKE_CURRENT_BINARY_DIR}/nanobind-source/cmake")
endif()
find_package(nanobind CONFIG REQUIRED)

set(package "${CMAKE_CURRENT_BINARY_DIR}/ringstream")
file(GLOB sources CONFIGURE_DEPENDS extension/*.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${sources})
# With the command inside, a wheel carries the engines once.
target_link_libraries(_core PRIVATE ringstream_cli)
# Our warnings and lint are not for nanobind's own sources.
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
# Other libraries in the process bring their own CUDA runtime, so ours must stay private.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
install(TARGETS _core LIBRARY DESTINATION ringstream COMPONENT python EXCLUDE_FROM_ALL)
if(RINGSTREAM_EPICS)
  file(MAKE_DIRECTORY "${package}")
  file(CREATE_LINK ../../lib/ringstream/ringstream-pva.so "${package}/ringstream-pva.so" SYMBOLIC)
  ringstream_install_epics(ringstream ringstream/licences COMPONENT python EXCLUDE_FROM_ALL)
endif()
if(RINGSTREAM_MANUAL)
  file(MAKE_DIRECTORY "${package}")
  file(CREATE_LINK ../../share/ringstream/manual "${package}/manual" SYMBOLIC)
  install(DIRECTORY "${ringstream_manual_site}" DESTINATION ringstream COMPONENT python EXCLUDE_FROM_ALL)
endif()

if(SKBUILD_DATA_DIR)
  # Where the other packages have them too.
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/examples" DESTINATION "${SKBUILD_DATA_DIR}/share/doc/ringstream"
    COMPONENT python EXCLUDE_FROM_ALL FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE PATTERN cpp EXCLUDE)
endif()

file(GLOB modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/ringstream"
  ringstream/*.py ringstream/*.pyi ringstream/py.typed)
foreach(module ${modules})
  add_custom_command(OUTPUT "${package}/${module}" DEPENDS ringstream/${module} COMMENT "Copying ${module}"
    COMMAND "${CMAKE_COMMAND}" -E copy "${CMAKE_CURRENT_SOURCE_DIR}/ringstream/${module}" "${package}/${module}")
endforeach()
list(TRANSFORM modules PREPEND "${package}/")
add_custom_target(ringstream_python ALL DEPENDS _core ${modules})
