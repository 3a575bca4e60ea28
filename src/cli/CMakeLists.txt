ridge_layer(USES base measure format text graph model convert backend/cpu backend/vulkan tune engine lab server)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
target_link_libraries(ridge_cli PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(options.cpp PROPERTIES COMPILE_DEFINITIONS RIDGE_VERSION="${PROJECT_VERSION}")
# These are slow to optimise and gain nothing by it.
set_source_files_properties(options.cpp json_output.cpp lab_json.cpp files_json.cpp PROPERTIES COMPILE_OPTIONS -Og)

# The binary needs only glibc, and has no search path: a toolchain's libraries would break the system's GPU driver.
add_executable(ridge $<TARGET_OBJECTS:ridge_cli>)
target_link_libraries(ridge PRIVATE ridge_cli)
target_link_options(ridge PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
add_custom_command(
  TARGET ridge POST_BUILD
  COMMAND ${CMAKE_COMMAND} -DBINARY=$<TARGET_FILE:ridge> -P ${CMAKE_CURRENT_SOURCE_DIR}/remove_rpath.cmake
  VERBATIM)
install(TARGETS ridge)
