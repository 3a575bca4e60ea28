# Shows that CHECK, which keeps Vulkan out of backend/gpu, fails on each kind of name and passes on look-alikes.
function(expect wanted line)
  file(WRITE ${FOLDER}/nested/sample.h "#pragma once\n\n${line}\n")
  execute_process(COMMAND ${CMAKE_COMMAND} -DFOLDER=${FOLDER} -P ${CHECK} RESULT_VARIABLE status ERROR_QUIET)
  if(NOT status EQUAL wanted)
    message(SEND_ERROR "the check ended with ${status} instead of ${wanted} for: ${line}")
  endif()
endfunction()

foreach(
  line
  "VkBuffer buffer;"
  "struct VkDevice_T;"
  "api.vkQueueSubmit(queue);"
  "int flag = VK_TRUE;"
  "PFN_vkVoidFunction function;"
  "VmaAllocator allocator;"
  "vmaCreateBuffer(allocator);"
  "#if VMA_VULKAN_VERSION"
  "#include <vulkan/vulkan_core.h>"
  "#include <vk_mem_alloc.h>"
  "#include \"../vulkan/runtime/api.h\""
  "const vulkan::Device& device;"
  "namespace vulkan {"
  "VulkanOptions options;")
  expect(1 "${line}")
endforeach()
expect(0 "// Vulkan has VkBuffer for this.")
expect(0 "uint32_t kvKeys = MAX_VK_COUNT;")
