add_executable(tower_rows tower_rows.cpp)
target_link_libraries(tower_rows PRIVATE ridge_model ridge_backend_cpu ridge_backend_reference ridge_backend_vulkan
                                         ridge_backend_hip)
target_include_directories(tower_rows PRIVATE ${PROJECT_SOURCE_DIR}/tests)
