ridge_layer()
target_link_libraries(ridge_base PUBLIC ${CMAKE_DL_LIBS})

find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(ICU_INCLUDE_DIR unicode/utf8.h REQUIRED)
target_include_directories(ridge_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${ICU_INCLUDE_DIR})
