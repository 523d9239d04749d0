# Builds the manual's site where the program looks for it, and sets `ringstream_manual_site`.

option(RINGSTREAM_MANUAL "Build the manual that the live view links to; the first build fetches MkDocs" ON)
set(RINGSTREAM_MANUAL_FOLDER "${PROJECT_SOURCE_DIR}/build-mkdocs" CACHE PATH "Where MkDocs is kept")
if(NOT RINGSTREAM_MANUAL)
  add_custom_target(ringstream_manual)
  return()
endif()

# Not in share/doc, which container images leave out when they install a package.
set(ringstream_manual_site "${PROJECT_BINARY_DIR}/share/ringstream/manual")
file(GLOB_RECURSE manual_sources CONFIGURE_DEPENDS docs/*.md docs/*.png docs/*.svg docs/*.css docs/*.js docs/*.py)
add_custom_command(OUTPUT "${ringstream_manual_site}/index.html"
  COMMAND "${PROJECT_SOURCE_DIR}/scripts/site" "${RINGSTREAM_MANUAL_FOLDER}" "${ringstream_manual_site}"
  DEPENDS ${manual_sources} mkdocs.yml packages/manual-requirements.txt scripts/site
  COMMENT "Building the manual" VERBATIM)
add_custom_target(ringstream_manual ALL DEPENDS "${ringstream_manual_site}/index.html")
