# Run as a script: writes OUTPUT, a C++ source that defines page_files() from the files in FOLDER.

file(GLOB names RELATIVE "${FOLDER}" "${FOLDER}/*.html" "${FOLDER}/*.css" "${FOLDER}/*.js" "${FOLDER}/*.svg")
set(entries "")
foreach(name IN LISTS names)
  file(READ "${FOLDER}/${name}" digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND entries "      {\"${name}\", \"${escaped}\"sv},\n")
endforeach()

file(WRITE "${OUTPUT}" "// NOLINTBEGIN
#include \"server/live/page_files.hpp\"

std::span<const ringstream::live::PageFile> ringstream::live::page_files() {
  using std::string_view_literals::operator\"\"sv;
  static constexpr PageFile files[] = {
${entries}  };
  return files;
}
// NOLINTEND
")
