ridge_layer(USES base)

find_path(PNG_INCLUDE_DIR png.h REQUIRED)
find_path(JPEG_INCLUDE_DIR jpeglib.h REQUIRED)
find_library(PNG_LIBRARY NAMES libpng16.a png16 REQUIRED)
find_library(JPEG_LIBRARY NAMES libjpeg.a jpeg REQUIRED)
find_library(ZLIB_LIBRARY NAMES libz.a z REQUIRED)
target_link_libraries(ridge_image PRIVATE ${PNG_LIBRARY} ${JPEG_LIBRARY} ${ZLIB_LIBRARY})

# On Linux these two are opened at run time.
find_path(WEBP_INCLUDE_DIR webp/decode.h REQUIRED)
find_path(GIFLIB_INCLUDE_DIR gif_lib.h REQUIRED)
target_include_directories(ridge_image SYSTEM PRIVATE ${PNG_INCLUDE_DIR} ${JPEG_INCLUDE_DIR} ${WEBP_INCLUDE_DIR}
                                                      ${GIFLIB_INCLUDE_DIR})
if(WIN32)
  find_library(WEBP_LIBRARY webp REQUIRED)
  find_library(GIFLIB_LIBRARY gif REQUIRED)
  target_link_libraries(ridge_image PRIVATE ${WEBP_LIBRARY} ${GIFLIB_LIBRARY})
  target_link_options(ridge_image INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/linked_decoders.def)
endif()

# -O2 leaves its loops over rows scalar.
set_source_files_properties(resize.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
