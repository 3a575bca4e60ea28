ridge_layer(USES base measure format hub text image graph model engine runtime)
include(page/embed.cmake)
target_link_libraries(ridge_server PRIVATE httplib)

# For compressed request bodies.
find_path(ZLIB_INCLUDE_DIR zlib.h REQUIRED)
find_path(ZSTD_INCLUDE_DIR zstd.h REQUIRED)
find_library(ZLIB_LIBRARY NAMES libz.a z REQUIRED)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
target_include_directories(ridge_server SYSTEM PRIVATE ${ZLIB_INCLUDE_DIR} ${ZSTD_INCLUDE_DIR})
target_link_libraries(ridge_server PRIVATE ${ZLIB_LIBRARY} ${ZSTD_LIBRARY})

# These are slow to optimise and gain nothing by it.
file(GLOB adapters CONFIGURE_DEPENDS api/*.cpp)
list(FILTER adapters EXCLUDE REGEX vectors)
set_source_files_properties(http.cpp ${adapters} PROPERTIES COMPILE_OPTIONS -Og)
