# Compiles the sources of the layers and the tests in groups, which makes a full build several times faster.
# A file with compile options of its own stays alone.

find_package(Python3)
if(NOT Python3_FOUND)
  return()
endif()

get_property(targets GLOBAL PROPERTY RIDGE_SOURCE_TARGETS)
foreach(target ${targets})
  listed_sources(sources ${target})
  execute_process(COMMAND ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/join_sources.py ${sources}
                  OUTPUT_VARIABLE groups COMMAND_ERROR_IS_FATAL ANY)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source group IN ZIP_LISTS sources groups)
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
  endforeach()
  # A local name may now equal another file's private one, and GCC takes an included source for a header.
  target_compile_options(${target} PRIVATE -Wno-shadow $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endforeach()
