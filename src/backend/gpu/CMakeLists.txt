ridge_layer(USES base format graph)

get_target_property(sources ridge_backend_gpu SOURCES)
list(FILTER sources INCLUDE REGEX "\\.(h|cpp)$")
add_custom_command(
  OUTPUT names.checked
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_names.cmake
  COMMAND ${CMAKE_COMMAND} -E touch names.checked
  DEPENDS ${sources} check_names.cmake
  COMMENT "Checking that backend/gpu names nothing of Vulkan's"
  VERBATIM)
target_sources(ridge_backend_gpu PRIVATE names.checked)

# Naming a kernel's fields out of their order is an error for GCC, but only a warning for Clang.
target_compile_options(ridge_backend_gpu PUBLIC $<$<CXX_COMPILER_ID:Clang>:-Werror=reorder-init-list>)
