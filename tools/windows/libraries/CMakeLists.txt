# The static libraries of ridge.exe, from the source packages in SOURCES. Only what Ridge and its tests call is built.
cmake_minimum_required(VERSION 3.28)
project(ridge_windows_libraries LANGUAGES C CXX)
include(ExternalProject)

add_compile_options(-w -ffunction-sections)

# library(NAME PACKAGE SOURCES glob... [WITHOUT regex] [INCLUDES folder...])
function(library name package)
  cmake_parse_arguments(ARG "" WITHOUT "SOURCES;INCLUDES" ${ARGN})
  list(TRANSFORM ARG_SOURCES PREPEND ${SOURCES}/${package}/)
  list(TRANSFORM ARG_INCLUDES PREPEND ${SOURCES}/${package}/)
  file(GLOB sources ${ARG_SOURCES})
  if(ARG_WITHOUT)
    list(FILTER sources EXCLUDE REGEX "(${ARG_WITHOUT})[^/]*$")
  endif()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${SOURCES}/${package} ${ARG_INCLUDES})
  install(TARGETS ${name})
endfunction()

function(headers package)
  list(TRANSFORM ARGN PREPEND ${SOURCES}/${package}/)
  install(FILES ${ARGN} TYPE INCLUDE)
endfunction()

library(z zlib SOURCES *.c WITHOUT /gz)
headers(zlib zlib.h zconf.h)

library(zstd libzstd SOURCES lib/common/*.c lib/decompress/*.c)
target_compile_definitions(zstd PRIVATE ZSTD_DISABLE_ASM)
headers(libzstd lib/zstd.h lib/zstd_errors.h)

file(COPY_FILE ${SOURCES}/libpng1.6/scripts/pnglibconf.h.prebuilt ${SOURCES}/libpng1.6/pnglibconf.h)
library(png16 libpng1.6 SOURCES png*.c WITHOUT pngtest)
target_link_libraries(png16 PRIVATE z)
headers(libpng1.6 png.h pngconf.h pnglibconf.h)

library(gif giflib SOURCES dgif_lib.c gifalloc.c gif_err.c openbsd-reallocarray.c)
headers(giflib gif_lib.h)

library(webp libwebp SOURCES src/dec/*.c src/dsp/*.c src/utils/*.c WITHOUT "enc|cost|ssim|mips|msa|neon|bit_writer")
install(DIRECTORY ${SOURCES}/libwebp/src/webp TYPE INCLUDE)

# Several threads download at once.
file(APPEND ${SOURCES}/mbedtls/include/mbedtls/mbedtls_config.h
     "#define MBEDTLS_THREADING_C\n#define MBEDTLS_THREADING_PTHREAD\n")
library(mbedtls mbedtls SOURCES library/*.c INCLUDES include library)
set_source_files_properties(${SOURCES}/mbedtls/library/aesni.c PROPERTIES COMPILE_OPTIONS "-maes;-mpclmul")
install(DIRECTORY ${SOURCES}/mbedtls/include/mbedtls ${SOURCES}/mbedtls/include/psa TYPE INCLUDE)

library(gtest googletest/googletest SOURCES src/gtest-all.cc INCLUDES include)
library(gtest_main googletest/googletest SOURCES src/gtest_main.cc INCLUDES include)
set_property(TARGET gtest gtest_main APPEND PROPERTY COMPILE_OPTIONS -O0)
install(DIRECTORY ${SOURCES}/googletest/googletest/include/gtest TYPE INCLUDE)

# These two write their headers while they configure.
function(configured package target)
  ExternalProject_Add(
    ${package}
    SOURCE_DIR ${SOURCES}/${package}
    BINARY_DIR ${SOURCES}/${package}/built
    CMAKE_ARGS --toolchain ${CMAKE_TOOLCHAIN_FILE} -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE=-O2
               -DCMAKE_INSTALL_PREFIX=/ -DCMAKE_POLICY_VERSION_MINIMUM=3.5 ${ARGN}
    BUILD_COMMAND ${CMAKE_COMMAND} --build . --target ${target}
    INSTALL_COMMAND "")
endfunction()

configured(pcre2 pcre2-8-static -DPCRE2_SUPPORT_JIT=ON -DPCRE2_BUILD_TESTS=OFF -DPCRE2_BUILD_PCRE2GREP=OFF)
install(FILES ${SOURCES}/pcre2/built/libpcre2-8.a TYPE LIB)
headers(pcre2 built/pcre2.h)

configured(libjpeg-turbo jpeg-static -DENABLE_SHARED=OFF -DWITH_SIMD=OFF -DWITH_TURBOJPEG=OFF)
install(FILES ${SOURCES}/libjpeg-turbo/built/libjpeg.a TYPE LIB)
headers(libjpeg-turbo jpeglib.h jerror.h jmorecfg.h built/jconfig.h)
