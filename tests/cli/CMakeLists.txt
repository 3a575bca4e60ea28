ridge_test(test_backends ridge_model ridge_text)
target_sources(test_cli PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/console.cpp ${PROJECT_SOURCE_DIR}/src/cli/devices.cpp)
