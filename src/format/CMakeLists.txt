ridge_layer(USES base)

find_package(nlohmann_json REQUIRED)
target_link_libraries(ridge_format PRIVATE nlohmann_json::nlohmann_json)

# Repacking is made of short loops, which -O2 does not unroll.
set_source_files_properties(packing.cpp tile_layout.cpp PROPERTIES COMPILE_OPTIONS -O3)
