ridge_layer(USES base format image graph)

set_source_files_properties(towers/patches.cpp PROPERTIES COMPILE_OPTIONS -O3)
