// run_shader SPIRV STEP...: a step is "dispatch", for one workgroup with its number as a push constant, or "barrier".
// The shader has one buffer of 1024 words, which start as 0 and are printed at the end.

#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <span>
#include <string>

namespace {

constexpr uint32_t kWords = 1024;
constexpr VkShaderStageFlagBits kCompute = VK_SHADER_STAGE_COMPUTE_BIT;

void check(VkResult result) {
  if (result >= 0) return;
  std::fprintf(stderr, "run_shader: Vulkan error %d\n", result);
  std::exit(1);
}

template <class Info, class Handle>
Handle make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*), VkDevice device,
            const Info& info) {
  Handle handle = VK_NULL_HANDLE;
  check(create(device, &info, nullptr, &handle));
  return handle;
}

VkPhysicalDevice first_gpu() {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  VkInstance instance = VK_NULL_HANDLE;
  check(vkCreateInstance(&info, nullptr, &instance));
  VkPhysicalDevice gpu = VK_NULL_HANDLE;
  uint32_t count = 1;
  check(vkEnumeratePhysicalDevices(instance, &count, &gpu));
  return gpu;
}

VkDevice open_device(VkPhysicalDevice gpu) {
  const float priority = 1;
  const char* extension = VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME;
  const VkDeviceQueueCreateInfo queue{
      .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = 1,
                                .ppEnabledExtensionNames = &extension};
  VkDevice device = VK_NULL_HANDLE;
  check(vkCreateDevice(gpu, &info, nullptr, &device));
  return device;
}

std::span<uint32_t> give_memory(VkPhysicalDevice gpu, VkDevice device, VkBuffer buffer) {
  VkPhysicalDeviceMemoryProperties heaps;
  vkGetPhysicalDeviceMemoryProperties(gpu, &heaps);
  uint32_t type = 0;
  while ((heaps.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) == 0) ++type;
  VkDeviceMemory memory =
      make(vkAllocateMemory, device, {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, 4 * kWords, type});
  check(vkBindBufferMemory(device, buffer, memory, 0));
  void* words = nullptr;
  check(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, &words));
  return {static_cast<uint32_t*>(words), kWords};
}

VkPipelineLayout make_layout(VkDevice device) {
  const VkDescriptorSetLayoutBinding binding{0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, kCompute};
  VkDescriptorSetLayout set = make(vkCreateDescriptorSetLayout, device,
                                   {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr,
                                    VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR, 1, &binding});
  const VkPushConstantRange number{kCompute, 0, sizeof(uint32_t)};
  return make(vkCreatePipelineLayout, device,
              {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, 1, &set, 1, &number});
}

VkPipeline compile(VkDevice device, VkPipelineLayout layout, const char* path) {
  std::ifstream file(path);
  const std::string spirv(std::istreambuf_iterator<char>(file), {});
  VkShaderModule module = make(vkCreateShaderModule, device,
                               {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, spirv.size(),
                                reinterpret_cast<const uint32_t*>(spirv.data())});
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, nullptr, 0, kCompute, module, "main"},
      .layout = layout};
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline));
  return pipeline;
}

VkCommandBuffer begin_commands(VkDevice device) {
  const VkCommandBufferAllocateInfo info{
      VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
      make(vkCreateCommandPool, device, {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO}), VK_COMMAND_BUFFER_LEVEL_PRIMARY,
      1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  check(vkAllocateCommandBuffers(device, &info, &commands));
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(vkBeginCommandBuffer(commands, &begin));
  return commands;
}

void bind_buffer(VkDevice device, VkCommandBuffer commands, VkPipelineLayout layout, VkBuffer buffer) {
  const VkDescriptorBufferInfo range{buffer, 0, VK_WHOLE_SIZE};
  const VkWriteDescriptorSet descriptor{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                        .descriptorCount = 1,
                                        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                        .pBufferInfo = &range};
  const auto push =
      reinterpret_cast<PFN_vkCmdPushDescriptorSetKHR>(vkGetDeviceProcAddr(device, "vkCmdPushDescriptorSetKHR"));
  push(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &descriptor);
}

void record_steps(VkCommandBuffer commands, VkPipelineLayout layout, std::span<char*> steps) {
  constexpr VkPipelineStageFlags kStage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT,
                                VK_ACCESS_SHADER_READ_BIT};
  uint32_t number = 0;
  for (const std::string_view step : steps) {
    if (step == "barrier") {
      vkCmdPipelineBarrier(commands, kStage, kStage, 0, 1, &barrier, 0, nullptr, 0, nullptr);
      continue;
    }
    vkCmdPushConstants(commands, layout, kCompute, 0, sizeof number, &number);
    vkCmdDispatch(commands, 1, 1, 1);
    ++number;
  }
}

void run(VkDevice device, VkCommandBuffer commands) {
  check(vkEndCommandBuffer(commands));
  VkQueue queue = VK_NULL_HANDLE;
  vkGetDeviceQueue(device, 0, 0, &queue);
  const VkSubmitInfo submission{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  check(vkQueueSubmit(queue, 1, &submission, VK_NULL_HANDLE));
  check(vkQueueWaitIdle(queue));
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 2) return 2;
  VkPhysicalDevice gpu = first_gpu();
  VkDevice device = open_device(gpu);
  VkBuffer buffer =
      make(vkCreateBuffer, device,
           {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, nullptr, 0, 4 * kWords, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT});
  const std::span<uint32_t> words = give_memory(gpu, device, buffer);
  std::ranges::fill(words, 0);
  VkPipelineLayout layout = make_layout(device);
  VkCommandBuffer commands = begin_commands(device);
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, compile(device, layout, arguments[1]));
  bind_buffer(device, commands, layout, buffer);
  record_steps(commands, layout, std::span(arguments, count).subspan(2));
  run(device, commands);
  for (const uint32_t word : words) std::printf("%u\n", word);
}
