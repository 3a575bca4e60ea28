ridge_layer()

if(WIN32)
  # Nothing refers to these, so they are linked into every program as objects.
  enable_language(RC)
  add_library(windows_program OBJECT windows/program/folder_listing.cpp windows/program/half_conversions.cpp
                                     windows/program/start.cpp windows/program/resources.rc)
  target_include_directories(windows_program PRIVATE ${PROJECT_SOURCE_DIR}/src)
  set_source_files_properties(windows/program/half_conversions.cpp PROPERTIES COMPILE_OPTIONS -O2)
  set_source_files_properties(windows/program/resources.rc
                              PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/windows/program/manifest.xml)
  target_link_libraries(ridge_base INTERFACE $<TARGET_OBJECTS:windows_program>)
  target_link_libraries(ridge_base PRIVATE bcrypt crypt32 dxgi ole32 winhttp winmm ws2_32)
  # Some headers have members that only Linux needs.
  target_compile_options(ridge_base PRIVATE -Wno-unused-private-field)
else()
  target_link_libraries(ridge_base PUBLIC ${CMAKE_DL_LIBS} PRIVATE OpenSSL::SSL)
endif()

find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
target_include_directories(ridge_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
