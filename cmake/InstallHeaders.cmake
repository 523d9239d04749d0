# Installs `public_headers` from `source` into `destination`, with every header of ours that they include.
# It runs at installation, so it sees the includes as they are then.

set(installed "")
while(public_headers)
  list(POP_FRONT public_headers header)
  list(FIND installed "${header}" earlier)
  if(earlier EQUAL -1)
    list(APPEND installed "${header}")
    get_filename_component(folder "${header}" DIRECTORY)
    file(INSTALL "${source}/${header}" DESTINATION "${destination}/${folder}")
    file(STRINGS "${source}/${header}" includes REGEX "^#include \"")
    list(TRANSFORM includes REPLACE "^#include \"([^\"]*)\".*" "\\1")
    list(APPEND public_headers ${includes})
  endif()
endwhile()
