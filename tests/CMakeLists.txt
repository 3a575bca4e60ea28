find_package(GTest REQUIRED)
ridge_precompile(test_headers ${STANDARD_HEADERS} gtest/gtest.h)
target_link_libraries(test_headers PRIVATE GTest::gtest_main)
add_custom_target(unit_tests)

# ridge_test(target...) makes the current folder's sources one test program, named after the folder.
function(ridge_test)
  get_filename_component(name ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${THIS_SYSTEM}/*.cpp)
  add_executable(test_${name} ${sources})
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE ${ARGN} test_privacy GTest::gtest_main)
  target_precompile_headers(test_${name} REUSE_FROM test_headers)
  add_dependencies(unit_tests test_${name})
  add_test(NAME ${name} COMMAND test_${name} --gtest_brief=1)
  # The software Vulkan driver would spend longer optimising these small kernels than running them.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT GALLIVM_PERF=nopt)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
