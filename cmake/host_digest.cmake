# add_host_digest(TARGET) gives a GPU API's layer host_digest.h. That hashes what decides a kernel's speed besides its
# code: the tables of variants, and the host code that dispatches it.
function(add_host_digest target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS variants/* ../gpu/kernels/*)
  add_custom_command(
    OUTPUT host_digest.h
    COMMAND ${CMAKE_COMMAND} "-DFILES=${sources}" -DOUTPUT=host_digest.h -P ${PROJECT_SOURCE_DIR}/cmake/digest.cmake
    DEPENDS ${sources}
    COMMENT "Hashing the kernels' host code"
    VERBATIM)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  add_custom_target(${target}_digest DEPENDS host_digest.h)
  add_dependencies(generated ${target}_digest)
  add_dependencies(${target} ${target}_digest)
endfunction()
