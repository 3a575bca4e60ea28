# The levels of optimisation for Windows. Clang takes a precompiled header only at the level that it was made with, so
# a layer has one level: -O2 if RIDGE_OPTIMISED_LAYERS lists it, and otherwise the build's.

get_property(targets GLOBAL PROPERTY RIDGE_SOURCE_TARGETS)
foreach(target ${targets})
  listed_sources(sources ${target})
  foreach(source ${sources})
    get_source_file_property(options ${source} TARGET_DIRECTORY ${target} COMPILE_OPTIONS)
    if(options MATCHES "^-O")
      set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS)
    endif()
  endforeach()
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
