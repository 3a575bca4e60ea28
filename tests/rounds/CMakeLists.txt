add_executable(block_rounds block_rounds.cpp)
target_link_libraries(block_rounds PRIVATE ridge_model ridge_engine ridge_backend_cpu ridge_backend_reference
                                           ridge_backend_vulkan ridge_backend_hip)
target_include_directories(block_rounds PRIVATE ${PROJECT_SOURCE_DIR}/tests)
