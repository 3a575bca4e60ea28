ridge_test(ridge_server)
target_sources(test_server PRIVATE ../runtime/tiny_files.cpp)
