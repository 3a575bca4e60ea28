# The zip file for Windows, which has everything in one folder.

install(FILES ../README.md ../CHANGELOG.md ../LICENSE completions/ridge.ps1 DESTINATION .)
install(DIRECTORY ../docs licenses DESTINATION .)

set(CPACK_GENERATOR ZIP)
set(CPACK_PACKAGE_FILE_NAME ridge-${PROJECT_VERSION}-windows-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
include(CPack)
