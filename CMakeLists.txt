cmake_minimum_required(VERSION 3.28)
project(ridge VERSION 0.1.0 LANGUAGES CXX)

option(RIDGE_TESTS "Build the unit tests" ON)
option(RIDGE_FUZZER "Link the fuzz targets with libFuzzer" OFF)
option(RIDGE_LINT "List the tools' sources among the compile commands too" OFF)
option(RIDGE_JOIN_SOURCES "Compile sources in groups: a full build is faster, and one after a small edit slower" OFF)
set(RIDGE_HIP_CHIPS gfx1030 gfx1100 gfx1151 gfx1201 CACHE STRING "The chips to compile the HIP kernels for, if any")
set(RIDGE_SHADERS "" CACHE PATH "Another build's folder, whose compiled shaders and HIP kernels this one takes")
set(RIDGE_OPTIMISED_LAYERS "" CACHE STRING "For Windows, the layers that get -O2 whatever the other flags say")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Or a layer's checks, and so its sources, would wait for every library below it.
set(CMAKE_ADD_CUSTOM_COMMAND_DEPENDS_EXPLICIT_ONLY ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE} sloppiness=pch_defines,time_macros,include_file_mtime,include_file_ctime)
endif()
# Without optimisation, ccache's own run of the preprocessor would be much of a file's time.
if(CCACHE AND WIN32)
  list(APPEND CMAKE_CXX_COMPILER_LAUNCHER depend_mode=true)
endif()

# Packages ask for this later, which would change every flag at the second configuration.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
link_libraries(Threads::Threads)

# Of the folders posix/ and windows/, in base/ and among the tests, one is left out.
if(WIN32)
  set(THIS_SYSTEM windows)
  set(OTHER_SYSTEM posix)
  set(CMAKE_INSTALL_BINDIR .)
  add_compile_definitions(NTDDI_VERSION=NTDDI_WIN10_VB NOMINMAX WIN32_LEAN_AND_MEAN PCRE2_STATIC)
  # Every thread gets Linux's 8 MiB of stack, which the limits on nesting assume.
  add_link_options(LINKER:--stack,8388608)
else()
  set(THIS_SYSTEM posix)
  set(OTHER_SYSTEM windows)
endif()
include(cmake/layers.cmake)
include(cmake/host_digest.cmake)

# Sources that the build writes; clang-tidy needs them too.
add_custom_target(generated)
include(cmake/common_headers.cmake)
include(cmake/httplib.cmake)

# From the bottom up: a layer may include only the layers that it names, all of which stand before it.
foreach(layer base measure format hub text image graph model convert backend/host backend/reference backend/cpu backend/gpu backend/vulkan backend/hip tune engine runtime lab workshop server cli)
  add_subdirectory(src/${layer})
endforeach()

if(RIDGE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(WIN32)
  include(cmake/optimised_layers.cmake)
endif()
if(RIDGE_JOIN_SOURCES)
  include(cmake/joined_sources.cmake)
endif()

add_subdirectory(packaging)

if(RIDGE_LINT OR RIDGE_HIP_CHIPS MATCHES "sm_")
  add_subdirectory(tools/hip_on_cuda)
endif()
if(RIDGE_LINT)
  add_subdirectory(tools/emulator EXCLUDE_FROM_ALL)
endif()
