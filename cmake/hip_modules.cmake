# Compiles HIP kernels with clang alone: neither ROCm nor CUDA is needed.

# compile_hip_module(RESULT CHIP SOURCE) writes CHIP/NAME.co, and sets RESULT to the path of its compressed copy.
# For a chip such as sm_90, the module is PTX for an NVIDIA card.
function(compile_hip_module result chip source)
  get_filename_component(name ${source} NAME_WE)
  set(module ${chip}/${name}.co)
  if(RIDGE_SHADERS)
    set(${result} ${RIDGE_SHADERS}/src/backend/hip/${module}.zst PARENT_SCOPE)
    return()
  endif()
  find_program(HIP_CLANG NAMES clang-22 clang REQUIRED)
  find_program(ZSTD zstd REQUIRED)
  if(chip MATCHES "^sm_")
    set(target -x cuda --cuda-feature=+ptx78 --cuda-path=/none -Wno-unknown-cuda-version -S)
  else()
    # ROCm 6.0 cannot load version 6.
    set(target -x hip -mcode-object-version=5 --no-gpu-bundle-output)
    # Otherwise the weight types' branches are laid end to end, and the joins wait for loads that should stay in flight.
    if(name MATCHES "_tiles$")
      list(APPEND target -mllvm -structurizecfg-skip-uniform-regions)
    endif()
  endif()
  # The kernels include a few of the host compiler's standard headers.
  list(TRANSFORM CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE standard_headers)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${chip})
  add_custom_command(
    OUTPUT ${module} ${module}.zst
    COMMAND ${HIP_CLANG} --no-default-config ${target} --offload-arch=${chip} --offload-device-only -nogpulib -nogpuinc
            -nostdlibinc ${standard_headers} -std=c++20 -O3 -fapprox-func -fno-strict-aliasing -fuse-cuid=none
            -Wall -Wextra -Wshadow -Werror -Wno-missing-designated-field-initializers -I${PROJECT_SOURCE_DIR}/src
            -Wp,-dependency-file,${module}.d,-MT,${CMAKE_CURRENT_BINARY_DIR}/${module} ${source} -o ${module}
    COMMAND ${ZSTD} --quiet --force -9 ${module}
    DEPENDS ${source}
    DEPFILE ${module}.d
    COMMENT "Compiling the HIP module ${module}"
    VERBATIM)
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/${module}.zst PARENT_SCOPE)
endfunction()
