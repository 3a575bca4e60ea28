# What the toolchain's clang needs to build for Windows, and patchelf for Wine.
name: ridge-windows
channels:
  - conda-forge
dependencies:
  - gxx_impl_win-64=14
  - lld=22
  - patchelf
