ridge_layer(USES base)

find_package(nlohmann_json REQUIRED)
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
option(OPENSSL_USE_STATIC_LIBS "Link OpenSSL into the binary" ON)
find_package(OpenSSL 3 REQUIRED)
target_include_directories(ridge_format SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
target_link_libraries(ridge_format PRIVATE nlohmann_json::nlohmann_json OpenSSL::SSL)

# Downloads wait on the network, and optimising cpp-httplib fully takes longer than building the rest of the layer.
set_source_files_properties(hub/http.cpp PROPERTIES COMPILE_OPTIONS -O1)

# Repacking is made of short loops, which -O2 does not unroll.
set_source_files_properties(packing.cpp PROPERTIES COMPILE_OPTIONS -O3)
