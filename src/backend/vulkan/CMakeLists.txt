ridge_layer(USES base format graph backend/gpu)

find_path(VULKAN_HEADERS vulkan/vulkan_core.h REQUIRED)
find_path(VMA_HEADERS vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)
find_program(GLSLC glslc REQUIRED)
target_include_directories(ridge_backend_vulkan SYSTEM PRIVATE ${VULKAN_HEADERS} ${VMA_HEADERS})
target_compile_definitions(ridge_backend_vulkan PRIVATE VK_NO_PROTOTYPES VMA_VULKAN_VERSION=1003000
                                                        VMA_STATS_STRING_ENABLED=0)

include(${PROJECT_SOURCE_DIR}/cmake/kernel_params.cmake)
kernel_params(${CMAKE_CURRENT_BINARY_DIR}/params common project experts delta attention sparse rows draft block streams pick probes)

function(compile_shader output source)
  string(REPLACE ".inc" "" stem ${output})
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${GLSLC} --target-env=vulkan1.3 -Werror -MD -MF ${stem}.d ${ARGN} -I${CMAKE_CURRENT_BINARY_DIR}
            -I ${CMAKE_CURRENT_SOURCE_DIR}/kernels ${CMAKE_CURRENT_SOURCE_DIR}/kernels/${source} -o ${output}
    DEPENDS kernels/${source}
    DEPFILE ${stem}.d
    COMMENT "Compiling the shader ${output}"
    VERBATIM)
endfunction()

macro(embed_shader array source)
  compile_shader(${array}.inc ${source} -mfmt=num ${ARGN})
  target_sources(ridge_backend_vulkan PRIVATE ${array}.inc)
  string(APPEND shader_arrays "const uint32_t ${array}[] = {\n#include \"${array}.inc\"\n};\n")
endmacro()

# shader(NAME PARAMS SOURCE [FLAG...]) compiles kernels/SOURCE with each FLAG defined, and embeds it under NAME. PARAMS is
# its struct in backend/gpu/params/.
# The flag OPTIMISE is for shaders with arrays of structs, which some drivers would leave in memory. Others lose by it.
# It also strips the names, so the test of the interfaces gets a second copy that has them.
# The flag DECODE is for shaders that decode steps use. They are also built in a fenced form (kernels/common/fences.glsl).
macro(shader name params source)
  set(flags ${ARGN})
  list(REMOVE_ITEM flags DECODE)
  list(TRANSFORM flags REPLACE "(.+)" "-D\\1=1")
  if("-DOPTIMISE=1" IN_LIST flags)
    list(REMOVE_ITEM flags -DOPTIMISE=1)
    compile_shader(${name}.spv ${source} ${flags})
    list(APPEND named_shaders ${name}.spv)
    list(APPEND flags -O)
  endif()
  embed_shader(${name} ${source} ${flags})
  set(forms ${name})
  if("${ARGN}" MATCHES "DECODE")
    embed_shader(${name}_fenced ${source} ${flags} -DFENCED=1)
    string(APPEND forms ", ${name}_fenced")
  endif()
  string(APPEND shader_entries "{\"${name}\", typeid(gpu::params::${params}), ${forms}},\n")
endmacro()

shader(probe_layout LayoutProbe ../probes/layout.comp MATRIX)
shader(probe_byte_layout LayoutProbe ../probes/byte_layout.comp MATRIX)
shader(probe_stream StreamProbe ../probes/stream.comp)
shader(probe_f16_matrix ArithmeticProbe ../probes/arithmetic.comp MATRIX)
shader(probe_int8_matrix ArithmeticProbe ../probes/arithmetic.comp MATRIX INT8)
shader(probe_f32 ArithmeticProbe ../probes/arithmetic.comp)
shader(probe_int8 ArithmeticProbe ../probes/arithmetic.comp INT8)

shader(embed Embed rows/embed.comp DECODE)
shader(gather Gather rows/gather.comp DECODE)
shader(add_normed AddNormed rows/add_normed.comp DECODE)
shader(matvec_int8 Matvec project/matvec.comp INT8 OPTIMISE DECODE)
shader(matvec_f32 Matvec project/matvec.comp OPTIMISE DECODE)
shader(matvec_wide MatvecWide project/matvec_wide.comp OPTIMISE DECODE)
shader(direct Direct project/direct.comp MATRIX OPTIMISE DECODE)
shader(round_units RoundUnits project/round_units.comp DECODE)
shader(quantise_f16 Quantise project/quantise.comp DECODE)
shader(quantise_q8 Quantise project/quantise.comp BLOCKWISE)
shader(quantise_int8 Quantise project/quantise.comp ROTATED)
shader(measure_rows MeasureRows project/measure_rows.comp)
shader(expand Expand project/expand.comp OPTIMISE)
shader(complete Complete project/complete.comp DECODE)
shader(tiles_f16 Tiles project/tiles.comp MATRIX)
shader(tiles_q8 Tiles project/tiles.comp MATRIX BLOCKWISE)
shader(tiles_int8 Tiles project/tiles.comp MATRIX ROTATED)
shader(tiles_plain Tiles project/tiles.comp)
shader(tiles_dot2 Tiles project/tiles.comp DOT2)
shader(tiles_q8dot Tiles project/tiles.comp BLOCKWISE)
shader(tiles_dot Tiles project/tiles.comp ROTATED)
shader(attention_input AttentionInput attention/attention_input.comp DECODE)
shader(flash_matrix Flash attention/flash.comp MATRIX DECODE)
shader(flash_direct Flash attention/flash_direct.comp MATRIX OPTIMISE DECODE)
shader(flash_plain Flash attention/flash.comp DECODE)
shader(flash_dot2 Flash attention/flash.comp DOT2 DECODE)
shader(attention_input_coded AttentionInput attention/attention_input.comp CODED DECODE)
shader(flash_matrix_coded Flash attention/flash.comp MATRIX CODED DECODE)
shader(flash_direct_coded Flash attention/flash_direct.comp MATRIX CODED OPTIMISE DECODE)
shader(flash_plain_coded Flash attention/flash.comp CODED DECODE)
shader(flash_dot2_coded Flash attention/flash.comp DOT2 CODED DECODE)
shader(attention_output AttentionOutput attention/attention_output.comp DECODE)
shader(copy_ring CopyRing attention/copy_ring.comp DECODE)
shader(delta_recurrent DeltaRecurrent delta/delta_recurrent.comp OPTIMISE DECODE)
shader(delta_verify DeltaRecurrent delta/delta_recurrent.comp VERIFY OPTIMISE DECODE)
shader(delta_keep DeltaRecurrent delta/delta_recurrent.comp KEEP OPTIMISE DECODE)
shader(delta_finish DeltaFinish delta/delta_finish.comp DECODE)
shader(delta_prepare DeltaPrepare delta/delta_prepare.comp MATRIX)
shader(delta_scan DeltaScan delta/delta_scan.comp MATRIX)
shader(delta_output DeltaOutput delta/delta_output.comp)
shader(route Router experts/route.comp OPTIMISE DECODE)
shader(route_exporting Router experts/route.comp EXPORTS OPTIMISE DECODE)
shader(expert_matvec_int8 ExpertMatvec experts/expert_matvec.comp INT8 OPTIMISE DECODE)
shader(expert_matvec_f32 ExpertMatvec experts/expert_matvec.comp OPTIMISE DECODE)
shader(sort_routes SortRoutes experts/sort.comp)
shader(expert_tiles_direct ExpertTiles experts/direct_tiles.comp GROUPED MATRIX OPTIMISE)
shader(expert_tiles_f16 ExpertTiles project/tiles.comp GROUPED MATRIX)
shader(expert_tiles_q8 ExpertTiles project/tiles.comp GROUPED MATRIX BLOCKWISE)
shader(expert_tiles_plain ExpertTiles project/tiles.comp GROUPED)
shader(expert_tiles_dot2 ExpertTiles project/tiles.comp GROUPED DOT2)
shader(expert_tiles_q8dot ExpertTiles project/tiles.comp GROUPED BLOCKWISE)
shader(combine Combine experts/combine.comp DECODE)
shader(add_host_sums AddHostSums experts/add_host_sums.comp DECODE)
shader(pick_parts PickParts pick/pick_parts.comp DECODE)
shader(pick_merge PickMerge pick/pick_merge.comp DECODE)
shader(join Join draft/join.comp DECODE)
shader(score ScoreListed draft/score.comp DECODE)
shader(tap Tap block/tap.comp DECODE)
shader(convolve BlockConvolution block/convolve.comp DECODE)
shader(chain_link ChainLink block/link.comp DECODE)
shader(spread Spread streams/spread.comp DECODE)
shader(silu Silu streams/silu.comp DECODE)
shader(blend Blend streams/blend.comp DECODE)
shader(ngram_mix NgramMix streams/ngram_mix.comp DECODE)
shader(sparse_input SparseInput sparse/sparse_input.comp DECODE)
shader(sparse_score SparseScore sparse/sparse_score.comp DECODE)
shader(sparse_select SparseSelect sparse/sparse_select.comp DECODE)
shader(sparse_fetch SparseFetch sparse/sparse_fetch.comp DECODE)
shader(sparse_copy SparseCopy sparse/sparse_copy.comp DECODE)
shader(sparse_flash_matrix SparseFlash sparse/sparse_flash.comp MATRIX DECODE)
shader(sparse_flash_plain SparseFlash sparse/sparse_flash.comp DECODE)
shader(sparse_output SparseOutput sparse/sparse_output.comp DECODE)

add_custom_target(named_shaders DEPENDS ${named_shaders})

# What decides a kernel's speed besides its SPIR-V: the tables of variants, and the host code that dispatches it.
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS variants/* ../gpu/kernels/*)
add_custom_command(
  OUTPUT host_digest.h
  COMMAND ${CMAKE_COMMAND} "-DFILES=${host_sources}" -DOUTPUT=host_digest.h -P ${PROJECT_SOURCE_DIR}/cmake/digest.cmake
  DEPENDS ${host_sources}
  COMMENT "Hashing the kernels' host code"
  VERBATIM)
target_include_directories(ridge_backend_vulkan PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(host_digest DEPENDS host_digest.h)
add_dependencies(generated host_digest)
add_dependencies(ridge_backend_vulkan host_digest)

configure_file(runtime/embedded_shaders.cpp.in embedded_shaders.cpp @ONLY)
file(CONFIGURE OUTPUT allocator.cpp CONTENT "#define VMA_IMPLEMENTATION\n#include <vk_mem_alloc.h>\n")
target_sources(ridge_backend_vulkan PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_shaders.cpp
                                            ${CMAKE_CURRENT_BINARY_DIR}/allocator.cpp)
