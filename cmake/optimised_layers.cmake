# With RIDGE_OPTIMISED_LAYERS, only the layers that it lists are optimised, which builds several times faster.
# Clang takes a precompiled header only at the level that it was made with, so no file keeps a level of its own.

if(RIDGE_OPTIMISED_LAYERS)
  ridge_precompile(optimised_headers ${STANDARD_HEADERS})
  target_compile_options(optimised_headers PRIVATE -O2)
endif()

foreach(layer ${LAYERS})
  string(REPLACE "/" "_" target ridge_${layer})
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source ${sources})
    get_source_file_property(options ${source} TARGET_DIRECTORY ${target} COMPILE_OPTIONS)
    if(options MATCHES "^-O")
      set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS "")
    endif()
  endforeach()
  if(layer IN_LIST RIDGE_OPTIMISED_LAYERS)
    target_compile_options(${target} PRIVATE -O2)
    set_property(TARGET ${target} PROPERTY PRECOMPILE_HEADERS_REUSE_FROM optimised_headers)
    add_dependencies(${target} optimised_headers)
  endif()
endforeach()
