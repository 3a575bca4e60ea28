# The linker of the HIP kernels, and the tools that read them. Their compiler is the toolchain's clang.
name: ridge-hip
channels:
  - conda-forge
dependencies:
  - lld=22
  - llvm-tools=22
