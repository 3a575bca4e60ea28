ridge_test(ridge_engine test_backends)

add_test(NAME gpu_names
         COMMAND ${CMAKE_COMMAND} -DCHECK=${PROJECT_SOURCE_DIR}/src/backend/gpu/check_names.cmake
                 -DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/samples -P ${CMAKE_CURRENT_SOURCE_DIR}/names_test.cmake)
