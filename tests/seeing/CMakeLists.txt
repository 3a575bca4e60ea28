add_executable(prompt_logits prompt_logits.cpp)
target_link_libraries(prompt_logits PRIVATE ridge_engine ridge_backend_cpu ridge_backend_vulkan
                                            ridge_backend_hip)
target_include_directories(prompt_logits PRIVATE ${PROJECT_SOURCE_DIR}/tests)
