# Writes page_files.h, which holds the page's files and its libraries as strings.

# They share one scope, and run in this order.
set(scripts dom api store chats code markdown settings models images agents turns sidebar replies chat meters)
# A mode follows those that it builds on.
set(modes clike cmake css diff dockerfile go haskell javascript lua powershell properties python ruby rust shell sql
          swift toml xml yaml jsx htmlmixed php)

# Conda's package has them in the first folder, and Debian's libjs-marked and libjs-codemirror in the second.
set(folders lib/python3.12/site-packages/nbclassic/static/components share/javascript)
find_file(MARKED_JS NAMES marked/lib/marked.js marked/marked.js PATH_SUFFIXES ${folders} REQUIRED)
find_path(CODEMIRROR_PARENT codemirror/mode/meta.js PATH_SUFFIXES ${folders} REQUIRED)

function(read_files variable)
  set(text "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} content)
    string(APPEND text "${content}\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

set(page ${CMAKE_CURRENT_LIST_DIR})
set(codemirror ${CODEMIRROR_PARENT}/codemirror)
list(TRANSFORM scripts REPLACE ".+" "${page}/scripts/\\0.js")
list(TRANSFORM modes REPLACE ".+" "${codemirror}/mode/\\0/\\0.js")
read_files(html ${page}/index.html)
read_files(style ${page}/layout.css ${page}/messages.css)
read_files(script ${scripts})
read_files(libraries ${MARKED_JS} ${codemirror}/addon/runmode/runmode-standalone.js ${codemirror}/addon/mode/simple.js
           ${codemirror}/mode/meta.js ${modes})
# The HTML standard's way to keep a script's strings and comments from ending its element.
string(REGEX REPLACE "<(!--|/?script)" "\\\\x3C\\1" libraries "${libraries}")

configure_file(${page}/page_files.h.in page_files.h @ONLY)
target_include_directories(ridge_server SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
