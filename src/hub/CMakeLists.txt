ridge_layer(USES base format)

find_package(nlohmann_json REQUIRED)
target_link_libraries(ridge_hub PRIVATE httplib nlohmann_json::nlohmann_json)

# Only its headers are used, since its packages have no static library.
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)
target_include_directories(ridge_hub SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})

# Downloads wait on the network, and optimising cpp-httplib fully takes longer than building the rest of the layer.
set_source_files_properties(http.cpp PROPERTIES COMPILE_OPTIONS -O1)
# These read a few small files, and are slow to optimise.
set_source_files_properties(settings_file.cpp ollama_manifest.cpp PROPERTIES COMPILE_OPTIONS -Og)
