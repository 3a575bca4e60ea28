# What `cmake --install` and `./dev package` put beside the binary.

if(WIN32)
  include(windows.cmake)
  return()
endif()

install(FILES ../README.md ../CHANGELOG.md ../LICENSE DESTINATION share/doc/ridge)
install(DIRECTORY ../docs licenses DESTINATION share/doc/ridge)
install(FILES completions/ridge.bash DESTINATION share/bash-completion/completions RENAME ridge)
install(FILES completions/_ridge DESTINATION share/zsh/vendor-completions)
install(FILES completions/ridge.fish DESTINATION share/fish/vendor_completions.d)
install(FILES ridge.service DESTINATION share/systemd/user)

set(manual ${CMAKE_CURRENT_BINARY_DIR}/ridge.1)
install(CODE "execute_process(COMMAND [[${CMAKE_CURRENT_SOURCE_DIR}/write_manual]] [[$<TARGET_FILE:ridge>]]
                              OUTPUT_FILE [[${manual}]] COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${manual} DESTINATION share/man/man1)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME ridge-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runs large language models on GPUs and on the CPU")
set(CPACK_PACKAGE_CONTACT "The Ridge project" CACHE STRING "The maintainer that the .deb names")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "A command line and a server with the OpenAI, Anthropic and Ollama APIs.")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libedit2, libgif7, libwebp7, libvulkan1, mesa-vulkan-drivers | vulkan-icd")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libamdhip64-7 | libamdhip64-6 | hip-runtime-amd")
include(CPack)
