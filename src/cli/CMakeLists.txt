ridge_layer(USES base measure format hub text image graph model convert tune runtime lab workshop server)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
target_link_libraries(ridge_cli PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
# These are slow to optimise and gain nothing by it.
set_source_files_properties(command_line.cpp json_output.cpp lab_json.cpp files_json.cpp
                            PROPERTIES COMPILE_OPTIONS -Og)

set(version_source ${CMAKE_CURRENT_BINARY_DIR}/version.cpp)
add_custom_target(
  version
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION} -DOUTPUT=${version_source}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/write_version.cmake
  BYPRODUCTS ${version_source}
  COMMENT "Reading the commit"
  VERBATIM)
target_sources(ridge_cli PRIVATE ${version_source})

add_executable(ridge $<TARGET_OBJECTS:ridge_cli>)
target_link_libraries(ridge PRIVATE ridge_cli)
install(TARGETS ridge)

# On Linux it needs only glibc, and has no search path: a toolchain's libraries would break the GPU driver.
if(NOT WIN32)
  target_link_options(ridge PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
  add_custom_command(
    TARGET ridge POST_BUILD
    COMMAND ${CMAKE_COMMAND} -DBINARY=$<TARGET_FILE:ridge> -P ${CMAKE_CURRENT_SOURCE_DIR}/remove_rpath.cmake
    VERBATIM)
endif()
