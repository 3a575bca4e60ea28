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

add_host_digest(ridge_backend_hip)
