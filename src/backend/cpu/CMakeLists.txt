ridge_layer(USES base format graph backend/host)

find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
target_include_directories(ridge_backend_cpu SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
# Each source in kernels/ names one instruction set, and instruction_sets.cpp chooses among them.
target_compile_definitions(ridge_backend_cpu PRIVATE HWY_HEADER_ONLY HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)

# Repacking is made of short loops, which -O2 does not unroll.
set_source_files_properties(tiled_matrix.cpp PROPERTIES COMPILE_OPTIONS -O3)

# Clang's scheduler would reorder the products' loops until their registers spill, which makes prefill 1.4 times slower.
if(WIN32)
  set_source_files_properties(kernels/avx512.cpp PROPERTIES COMPILE_OPTIONS "-mllvm;-enable-misched=false")
endif()
