# Aims clang at Windows. RIDGE_MINGW is the prefix of tools/windows/environment.yml, which ./dev sets.
# MinGW's own GCC compiles several times more slowly.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(triple x86_64-w64-mingw32)
set(mingw $ENV{RIDGE_MINGW})
file(GLOB gcc ${mingw}/lib/gcc/${triple}/*)

set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(CMAKE_C_COMPILER_TARGET ${triple})
set(CMAKE_CXX_COMPILER_TARGET ${triple})
set(CMAKE_SYSROOT ${mingw}/${triple}/sysroot/ucrt64)
set(CMAKE_AR ${mingw}/bin/${triple}-ar)
set(CMAKE_RANLIB ${mingw}/bin/${triple}-ranlib)
set(CMAKE_STRIP ${mingw}/bin/${triple}-strip)
set(CMAKE_RC_COMPILER ${mingw}/bin/${triple}-windres)

# The C++ library was built with emulated thread-local storage.
set(CMAKE_C_FLAGS_INIT "-D_WIN32_WINNT=0x0A00")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -femulated-tls -stdlib++-isystem ${gcc}/include/c++")
string(APPEND CMAKE_CXX_FLAGS_INIT " -stdlib++-isystem ${gcc}/include/c++/${triple}")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -pthread -fuse-ld=lld --ld-path=${mingw}/bin/ld.lld -B${gcc} -L${gcc}")

set(CMAKE_FIND_ROOT_PATH $ENV{RIDGE_WINDOWS_LIBRARIES})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
# The chat page's libraries are the same files as for Linux.
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE BOTH)
