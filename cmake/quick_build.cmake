# Makes the build for Windows cheap. Sources are compiled in groups, and with RIDGE_OPTIMISED_LAYERS only the layers
# that it lists are optimised.

find_package(Python3 REQUIRED)

function(join_sources target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(FILTER sources INCLUDE REGEX "^/")
  execute_process(COMMAND ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/join_sources.py ${sources}
                  OUTPUT_VARIABLE groups COMMAND_ERROR_IS_FATAL ANY)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source group IN ZIP_LISTS sources groups)
    # Clang takes a precompiled header only at the level that it was made with, so no file keeps a level of its own.
    get_source_file_property(options ${source} TARGET_DIRECTORY ${target} COMPILE_OPTIONS)
    if(options MATCHES "^-O")
      set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS)
    endif()
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
  endforeach()
  # A local name may now be the same as another file's private one.
  target_compile_options(${target} PRIVATE -Wno-shadow)
endfunction()

get_property(joined GLOBAL PROPERTY RIDGE_JOINABLE_TARGETS)
foreach(target ${joined})
  join_sources(${target})
endforeach()

if(RIDGE_OPTIMISED_LAYERS)
  ridge_precompile(optimised_headers ${STANDARD_HEADERS})
  target_compile_options(optimised_headers PRIVATE -O2)
endif()
foreach(layer ${RIDGE_OPTIMISED_LAYERS})
  string(REPLACE "/" "_" target ridge_${layer})
  target_compile_options(${target} PRIVATE -O2)
  set_property(TARGET ${target} PROPERTY PRECOMPILE_HEADERS_REUSE_FROM optimised_headers)
  add_dependencies(${target} optimised_headers)
endforeach()
