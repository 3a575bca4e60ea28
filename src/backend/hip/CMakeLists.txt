ridge_layer(USES base format graph backend/gpu)

find_path(ZSTD_INCLUDE_DIR zstd.h REQUIRED)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
target_include_directories(ridge_backend_hip SYSTEM PRIVATE ${ZSTD_INCLUDE_DIR})
target_link_libraries(ridge_backend_hip PRIVATE ${ZSTD_LIBRARY})

include(${PROJECT_SOURCE_DIR}/cmake/hip_modules.cmake)

# Each source becomes a module of its name, for each chip.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS kernels/*.hip)
set(index 0)
foreach(chip IN LISTS RIDGE_HIP_CHIPS)
  foreach(source IN LISTS kernel_sources)
    get_filename_component(module ${source} NAME_WE)
    compile_hip_module(packed ${chip} ${source})
    list(APPEND packed_modules ${packed})
    string(APPEND embedded_files "EMBED(ridge_hip_${index}, \"${packed}\")\n")
    string(APPEND embedded_entries "{\"${chip}\", \"${module}\", {ridge_hip_${index}, ridge_hip_${index}_end}},\n")
    math(EXPR index "${index} + 1")
  endforeach()
endforeach()
add_custom_target(hip_modules DEPENDS ${packed_modules})
add_dependencies(ridge_backend_hip hip_modules)

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_modules.cpp)
configure_file(runtime/embedded_modules.cpp.in ${embedded} @ONLY)
set_source_files_properties(${embedded} PROPERTIES OBJECT_DEPENDS "${packed_modules}" SKIP_UNITY_BUILD_INCLUSION ON)
target_sources(ridge_backend_hip PRIVATE ${embedded})

# What decides a kernel's speed besides its code: the tables of variants, and the host code that dispatches it.
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS variants/* ../gpu/kernels/*)
add_custom_command(
  OUTPUT host_digest.h
  COMMAND ${CMAKE_COMMAND} "-DFILES=${host_sources}" -DOUTPUT=host_digest.h -P ${PROJECT_SOURCE_DIR}/cmake/digest.cmake
  DEPENDS ${host_sources}
  COMMENT "Hashing the HIP kernels' host code"
  VERBATIM)
target_include_directories(ridge_backend_hip PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(hip_host_digest DEPENDS host_digest.h)
add_dependencies(generated hip_host_digest)
add_dependencies(ridge_backend_hip hip_host_digest)
