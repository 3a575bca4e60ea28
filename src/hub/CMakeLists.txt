ridge_layer(USES base format)

find_package(nlohmann_json REQUIRED)
target_link_libraries(ridge_hub PRIVATE httplib nlohmann_json::nlohmann_json)

# Downloads wait on the network, and optimising cpp-httplib fully takes longer than building the rest of the layer.
set_source_files_properties(http.cpp PROPERTIES COMPILE_OPTIONS -O1)
