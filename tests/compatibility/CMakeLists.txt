ridge_test(ridge_engine)
target_compile_definitions(test_compatibility PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/../samples")
