# Runs at every build, but touches OUTPUT only when its text changes, and nothing includes it.
if(EXISTS ${ROOT}/.git)
  execute_process(
    COMMAND git -C ${ROOT} describe --always --dirty --abbrev=12 --exclude=*
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(commit)
  string(APPEND VERSION " (${commit})")
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "#include \"cli/version.h\"\nconst char* const ridge::kVersion = \"${VERSION}\";\n")
