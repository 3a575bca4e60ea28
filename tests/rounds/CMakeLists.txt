add_executable(block_rounds block_rounds.cpp)
target_link_libraries(block_rounds PRIVATE ridge_model ridge_engine ridge_backend_cpu ridge_backend_reference
                                           ridge_backend_vulkan)
