# ridge_layer(USES layer...) makes the current folder of src/ a library: src/backend/cpu becomes ridge_backend_cpu.
# The build fails if the folder includes a header of a layer that it does not name.
function(ridge_layer)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  file(RELATIVE_PATH layer ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE "/" "_" target ridge_${layer})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.h)
  list(FILTER sources EXCLUDE REGEX "/src/base/(${OTHER_SYSTEM}|windows/program)/")

  list(JOIN ARG_USES "|" allowed)
  add_custom_command(
    OUTPUT includes.checked
    COMMAND ${CMAKE_COMMAND} -DLAYER=${layer} -DALLOWED=${allowed} -DROOT=${PROJECT_SOURCE_DIR}/src
            -P ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake
    COMMAND ${CMAKE_COMMAND} -E touch includes.checked
    DEPENDS ${sources} ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake
    COMMENT "Checking the includes of ${layer}"
    VERBATIM)

  add_library(${target} STATIC ${sources} includes.checked)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_precompile_headers(${target} REUSE_FROM standard_headers)
  set_property(GLOBAL APPEND PROPERTY RIDGE_SOURCE_TARGETS ${target})
  foreach(used ${ARG_USES})
    string(REPLACE "/" "_" used ridge_${used})
    target_link_libraries(${target} PUBLIC ${used})
  endforeach()
endfunction()

# The .cpp files that a layer or a test program found in its folder.
function(listed_sources result target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "^/.*\\.cpp$")
  set(${result} ${sources} PARENT_SCOPE)
endfunction()
