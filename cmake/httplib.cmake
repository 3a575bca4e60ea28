# The target `httplib` gives cpp-httplib one configuration, since the copies of its inline functions must agree.
# It stays header-only because the server uses classes that a split build would hide.

find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
add_library(httplib INTERFACE)
target_include_directories(httplib SYSTEM INTERFACE ${HTTPLIB_INCLUDE_DIR})

# OpenSSL would have to be built for Windows, which takes several times as long as Mbed TLS.
if(WIN32)
  find_library(MBEDTLS_LIBRARY mbedtls REQUIRED)
  target_compile_definitions(httplib INTERFACE CPPHTTPLIB_MBEDTLS_SUPPORT)
  target_link_libraries(httplib INTERFACE ${MBEDTLS_LIBRARY} bcrypt crypt32 ws2_32)
else()
  option(OPENSSL_USE_STATIC_LIBS "Link OpenSSL into the binary" ON)
  find_package(OpenSSL 3 REQUIRED)
  target_compile_definitions(httplib INTERFACE CPPHTTPLIB_OPENSSL_SUPPORT)
  target_link_libraries(httplib INTERFACE OpenSSL::SSL)
endif()
