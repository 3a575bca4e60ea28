ridge_layer(USES base format graph)

find_path(VULKAN_HEADERS vulkan/vulkan_core.h REQUIRED)
find_path(VMA_HEADERS vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)
find_program(GLSLC glslc REQUIRED)
target_include_directories(ridge_backend_vulkan SYSTEM PRIVATE ${VULKAN_HEADERS} ${VMA_HEADERS})
target_compile_definitions(ridge_backend_vulkan PRIVATE VK_NO_PROTOTYPES VMA_VULKAN_VERSION=1003000
                                                        VMA_STATS_STRING_ENABLED=0)

# shader(NAME SOURCE [FLAG...]) compiles kernels/SOURCE with each FLAG defined, and embeds it under NAME.
# The flag OPTIMISE is for shaders with arrays of structs, which some drivers would leave in memory. Others lose by it.
macro(shader name source)
  set(flags ${ARGN})
  list(TRANSFORM flags REPLACE "(.+)" "-D\\1=1")
  list(TRANSFORM flags REPLACE "-DOPTIMISE=1" "-O")
  add_custom_command(
    OUTPUT ${name}.inc
    COMMAND ${GLSLC} --target-env=vulkan1.3 -Werror -mfmt=num -MD -MF ${name}.d ${flags}
            -I ${CMAKE_CURRENT_SOURCE_DIR}/kernels ${CMAKE_CURRENT_SOURCE_DIR}/kernels/${source} -o ${name}.inc
    DEPENDS kernels/${source}
    DEPFILE ${name}.d
    COMMENT "Compiling the shader ${name}"
    VERBATIM)
  target_sources(ridge_backend_vulkan PRIVATE ${name}.inc)
  string(APPEND shader_arrays "const uint32_t ${name}[] = {\n#include \"${name}.inc\"\n};\n")
  string(APPEND shader_entries "{\"${name}\", ${name}},\n")
endmacro()

shader(probe_stream ../probes/stream.comp)
shader(probe_f16_matrix ../probes/arithmetic.comp MATRIX)
shader(probe_int8_matrix ../probes/arithmetic.comp MATRIX INT8)
shader(probe_f32 ../probes/arithmetic.comp)
shader(probe_int8 ../probes/arithmetic.comp INT8)

shader(embed rows/embed.comp)
shader(gather rows/gather.comp)
shader(matvec_int8 project/matvec.comp INT8 OPTIMISE)
shader(matvec_f32 project/matvec.comp OPTIMISE)
shader(matvec_wide project/matvec_wide.comp OPTIMISE)
shader(strip project/strip.comp MATRIX OPTIMISE)
shader(quantise_f16 project/quantise.comp)
shader(quantise_q8 project/quantise.comp BLOCKWISE)
shader(quantise_int8 project/quantise.comp ROTATED)
shader(expand project/expand.comp)
shader(tiles_f16 project/tiles.comp MATRIX)
shader(tiles_q8 project/tiles.comp MATRIX BLOCKWISE)
shader(tiles_int8 project/tiles.comp MATRIX ROTATED)
shader(tiles_plain project/tiles.comp)
shader(tiles_q8dot project/tiles.comp BLOCKWISE)
shader(tiles_dot project/tiles.comp ROTATED)
shader(attention_input attention/attention_input.comp)
shader(flash_matrix attention/flash.comp MATRIX)
shader(flash_plain attention/flash.comp)
shader(attention_input_coded attention/attention_input.comp CODED)
shader(flash_matrix_coded attention/flash.comp MATRIX CODED)
shader(flash_plain_coded attention/flash.comp CODED)
shader(attention_output attention/attention_output.comp)
shader(delta_recurrent delta/delta_recurrent.comp)
shader(delta_verify delta/delta_recurrent.comp VERIFY)
shader(delta_keep delta/delta_recurrent.comp KEEP)
shader(delta_prepare delta/delta_prepare.comp MATRIX)
shader(delta_scan delta/delta_scan.comp MATRIX)
shader(delta_output delta/delta_output.comp)
shader(route experts/route.comp OPTIMISE)
shader(route_exporting experts/route.comp EXPORTS OPTIMISE)
shader(expert_matvec_int8 experts/expert_matvec.comp INT8 OPTIMISE)
shader(expert_matvec_f32 experts/expert_matvec.comp OPTIMISE)
shader(sort_routes experts/sort.comp)
shader(expert_tiles_f16 project/tiles.comp GROUPED MATRIX)
shader(expert_tiles_q8 project/tiles.comp GROUPED MATRIX BLOCKWISE)
shader(expert_tiles_plain project/tiles.comp GROUPED)
shader(expert_tiles_q8dot project/tiles.comp GROUPED BLOCKWISE)
shader(combine experts/combine.comp)
shader(add_host_sums experts/add_host_sums.comp)
shader(pick_parts pick/pick_parts.comp)
shader(pick_merge pick/pick_merge.comp)
shader(join draft/join.comp)
shader(score draft/score.comp)

configure_file(runtime/shaders.cpp.in shaders.cpp @ONLY)
file(CONFIGURE OUTPUT allocator.cpp CONTENT "#define VMA_IMPLEMENTATION\n#include <vk_mem_alloc.h>\n")
target_sources(ridge_backend_vulkan PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/shaders.cpp
                                            ${CMAKE_CURRENT_BINARY_DIR}/allocator.cpp)
