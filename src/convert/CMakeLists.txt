ridge_layer(USES base format text graph model)

find_package(nlohmann_json REQUIRED)
target_link_libraries(ridge_convert PRIVATE nlohmann_json::nlohmann_json)
# A conversion gives the same bytes on every processor.
set_source_files_properties(encoders.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
