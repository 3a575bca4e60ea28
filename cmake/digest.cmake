# Writes OUTPUT: a C++ string with one hash of the contents of FILES.
foreach(file IN LISTS FILES)
  file(SHA256 ${file} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
file(WRITE ${OUTPUT} "\"${digest}\"\n")
