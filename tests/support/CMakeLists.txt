# What a test links to use backends.h.
add_library(test_backends INTERFACE)
target_link_libraries(test_backends INTERFACE ridge_backend_reference ridge_backend_cpu ridge_backend_vulkan
                                              ridge_backend_hip)

add_library(test_privacy STATIC ${THIS_SYSTEM}/privacy.cpp)
target_include_directories(test_privacy PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
