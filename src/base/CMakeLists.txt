ridge_layer()
target_link_libraries(ridge_base PUBLIC ${CMAKE_DL_LIBS} PRIVATE OpenSSL::SSL)

find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
target_include_directories(ridge_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
