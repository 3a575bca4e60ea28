#include "backend/vulkan/runtime/buffer.h"

#include <vk_mem_alloc.h>

#include "base/text_format.h"

namespace ridge::vulkan {

Buffer::Buffer(const Device& device, uint64_t bytes, gpu::Placement placement, bool alone)
    : device_(device), bytes_(bytes) {
  const std::vector<uint32_t> families = device.sharing_families();
  const VkBufferCreateInfo buffer{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
      .sharingMode = families.empty() ? VK_SHARING_MODE_EXCLUSIVE : VK_SHARING_MODE_CONCURRENT,
      .queueFamilyIndexCount = static_cast<uint32_t>(families.size()),
      .pQueueFamilyIndices = families.data()};
  VmaAllocationCreateInfo memory{.usage = placement == gpu::Placement::Host ? VMA_MEMORY_USAGE_AUTO_PREFER_HOST
                                                                            : VMA_MEMORY_USAGE_AUTO_PREFER_DEVICE};
  if (placement == gpu::Placement::Device) {
    memory.memoryTypeBits = device.resident_types(bytes);
    memory.priority = 1;  // for drivers that evict by it; amdgpu does not
  } else {
    memory.requiredFlags = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    memory.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT |
                   (placement == gpu::Placement::Host ? VMA_ALLOCATION_CREATE_HOST_ACCESS_RANDOM_BIT
                                                      : VMA_ALLOCATION_CREATE_HOST_ACCESS_SEQUENTIAL_WRITE_BIT);
  }
  if (alone) memory.flags |= VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT;
  VmaAllocationInfo info{};
  check(vmaCreateBuffer(device.allocator(), &buffer, &memory, &buffer_, &allocation_, &info),
        format_text("allocate {} on {}", format_bytes(bytes), device.adapter().info.name));
  block_ = info.deviceMemory;
  mapped_ = info.pMappedData;
}

Buffer::~Buffer() { vmaDestroyBuffer(device_.allocator(), buffer_, allocation_); }

}  // namespace ridge::vulkan
