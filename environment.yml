# The toolchain that ./dev sets up. The shader compiler is pinned exactly: it decides the shipped SPIR-V.
# So is libjpeg-turbo, whose later builds have no static library.
name: ridge
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cmake>=3.28
  - ninja
  - ccache
  - pkg-config
  - clang=22
  - clang-tools=22
  - gtest
  - shaderc=2026.3
  - spirv-tools=2026.4
  - libvulkan-headers
  - libvulkan-loader
  - vulkan-validation-layers
  - mesa-lavapipe=26.2
  - vulkan-memory-allocator
  - libhwy
  - nlohmann_json
  - cpp-httplib
  - cli11
  - pcre2-static
  - libopenssl-static
  - xxhash
  - zlib
  - zstd-static
  - utfcpp
  - tomlplusplus
  - libpng
  - libjpeg-turbo=2.1.4=h166bdaf_0
  - libwebp-base
  - giflib=5.2
