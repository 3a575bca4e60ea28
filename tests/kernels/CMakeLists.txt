ridge_test(ridge_backend_vulkan)

set(shader_folder ${PROJECT_BINARY_DIR}/src/backend/vulkan)
target_include_directories(test_kernels PRIVATE ${shader_folder})
target_compile_definitions(test_kernels PRIVATE SHADER_FOLDER="${shader_folder}")
add_dependencies(test_kernels named_shaders)
