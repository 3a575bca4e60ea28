# The target `httplib` gives cpp-httplib one configuration, since the copies of its inline functions must agree.
# It stays header-only because the server uses classes that a split build would hide.

find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
option(OPENSSL_USE_STATIC_LIBS "Link OpenSSL into the binary" ON)
find_package(OpenSSL 3 REQUIRED)

add_library(httplib INTERFACE)
target_include_directories(httplib SYSTEM INTERFACE ${HTTPLIB_INCLUDE_DIR})
target_compile_definitions(httplib INTERFACE CPPHTTPLIB_OPENSSL_SUPPORT)
target_link_libraries(httplib INTERFACE OpenSSL::SSL)
