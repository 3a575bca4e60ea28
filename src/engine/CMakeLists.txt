ridge_layer(USES base measure text graph model)

# The engine knows a plan only by the structure that it states.
get_target_property(sources ridge_engine SOURCES)
list(FILTER sources INCLUDE REGEX "\\.(cpp|h)$")
add_custom_command(
  OUTPUT ops.checked
  COMMAND ${CMAKE_COMMAND} -DLAYER=engine -DROOT=${PROJECT_SOURCE_DIR}/src -P ${PROJECT_SOURCE_DIR}/cmake/check_no_ops.cmake
  COMMAND ${CMAKE_COMMAND} -E touch ops.checked
  DEPENDS ${sources} ${PROJECT_SOURCE_DIR}/src/graph/ops.h
  COMMENT "Checking that the engine names no op"
  VERBATIM)
target_sources(ridge_engine PRIVATE ops.checked)
