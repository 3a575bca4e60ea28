# Fails if a source file under FOLDER names a type, function, constant or header of Vulkan or of its allocator, VMA.
# The include path alone cannot see to that, because those headers may be installed beside the compiler's own.
set(names "[Vv](k|ma)[A-Z]|(VK|VMA|PFN)_|Vulkan[A-Z]|vulkan|vk(::|_)")
file(GLOB_RECURSE files ${FOLDER}/*.h ${FOLDER}/*.cpp)
foreach(file ${files})
  file(STRINGS ${file} lines REGEX "(^|[^A-Za-z0-9_])(${names})" ENCODING UTF-8)
  list(FILTER lines EXCLUDE REGEX "^ *//")
  if(lines)
    list(GET lines 0 line)
    message(SEND_ERROR "${file} names a part of Vulkan; use gpu::Device instead:\n  ${line}")
  endif()
endforeach()
