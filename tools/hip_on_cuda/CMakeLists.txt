add_library(hip_on_cuda MODULE runtime.cpp)
target_include_directories(hip_on_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(hip_on_cuda PRIVATE ${CMAKE_DL_LIBS})
target_link_options(hip_on_cuda PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
set_target_properties(hip_on_cuda PROPERTIES OUTPUT_NAME amdhip64 SUFFIX .so.7
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/hip_on_cuda)
