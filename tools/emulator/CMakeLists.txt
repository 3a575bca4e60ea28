# ./dev radeon builds this folder alone, for the machine that it runs on. Ridge's build includes it only for the linter.
cmake_minimum_required(VERSION 3.28)
project(radeon_emulator LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Threads REQUIRED)
find_path(VULKAN_HEADERS vulkan/vulkan_core.h REQUIRED)
find_path(DRM_HEADERS amdgpu_drm.h PATH_SUFFIXES libdrm REQUIRED)
if(NOT HIP_HEADERS)
  execute_process(COMMAND python3 -B -c "import debian; print(debian.hip_headers(), end='')"
                  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_VARIABLE HIP_HEADERS)
endif()
include_directories(.)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# These libraries enter programs that have a C++ library of their own.
add_link_options(-static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB_RECURSE core_sources core/*.cpp)
add_library(emulator_core STATIC ${core_sources})
target_compile_options(emulator_core PRIVATE -O3 -march=native -mtune=native -mprefer-vector-width=512 -fno-math-errno
                                             -fno-trapping-math -fno-strict-aliasing -fno-stack-protector -Wno-psabi)

include_directories(SYSTEM ${VULKAN_HEADERS} ${DRM_HEADERS})
file(GLOB amdgpu_sources amdgpu/*.cpp)
add_library(emulator_amdgpu STATIC ${amdgpu_sources} loader/kernel_names.cpp)
target_link_libraries(emulator_amdgpu PUBLIC emulator_core)

file(GLOB hip_sources hip/*.cpp)
add_library(radeon_emulator MODULE loader/hooks.cpp loader/vulkan_driver.cpp ${hip_sources})
target_link_libraries(radeon_emulator PRIVATE emulator_amdgpu)
target_include_directories(radeon_emulator SYSTEM PRIVATE ${HIP_HEADERS})
target_compile_definitions(radeon_emulator PRIVATE __HIP_PLATFORM_AMD__)
# The library is preloaded, so under this name it is also what a program gets that opens HIP's runtime.
target_link_options(radeon_emulator PRIVATE LINKER:-soname,libamdhip64.so.7)
add_library(radeon_entry MODULE loader/entry.cpp)

# The emulator's own tests plant their faults through these.
find_library(VULKAN_LOADER vulkan REQUIRED)
add_executable(run_packets testing/run_packets.cpp)
target_link_libraries(run_packets PRIVATE emulator_amdgpu)
add_executable(decode testing/decode.cpp)
target_link_libraries(decode PRIVATE emulator_core)
add_executable(run_shader testing/run_shader.cpp)
target_link_libraries(run_shader PRIVATE ${VULKAN_LOADER})
