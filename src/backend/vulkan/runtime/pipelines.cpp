#include "backend/vulkan/runtime/pipelines.h"

#include <algorithm>
#include <atomic>

#include "backend/vulkan/runtime/dead_code.h"
#include "backend/vulkan/runtime/shaders.h"
#include "backend/vulkan/runtime/spirv.h"
#include "backend/vulkan/runtime/statistics.h"
#include "base/resources.h"
#include "base/text_format.h"
#include "base/thread_pool.h"

namespace ridge::vulkan {
namespace {

using spirv::Opcode;

// A software driver turns each matrix instruction into hundreds, and would spend minutes on an unrolled kernel.
void keep_loops_rolled(std::span<uint32_t> words) {
  constexpr uint32_t kUnroll = 1;
  constexpr uint32_t kDontUnroll = 2;
  spirv::for_each_instruction(words, [](Opcode opcode, std::span<uint32_t> operands) {
    if (opcode == Opcode::LoopMerge && operands[2] == kUnroll) operands[2] = kDontUnroll;
    return true;
  });
}

bool has_instruction(const Shader& shader, Opcode first, Opcode last) {
  bool found = false;
  spirv::for_each_instruction(shader.code, [&](Opcode opcode, std::span<const uint32_t> /*operands*/) {
    found = opcode >= first && opcode <= last;
    return !found;
  });
  return found;
}

// Throws here, since the threads that compile cannot.
void require_shaders(std::span<const gpu::PipelineKey> keys) {
  for (const gpu::PipelineKey& key : keys) shader_of(key);
}

// Starts the tasks in order, and calls `all_started` when no more will be.
void compile_in_parallel(
    size_t count, const Instruments::Progress& progress, const std::function<void(size_t)>& task,
    const std::function<void()>& all_started = [] {}) {
  if (count == 0) {
    all_started();
    return;
  }
  std::atomic<size_t> started = 0;
  std::atomic<size_t> done = 0;
  std::atomic<bool> wanted = true;
  ThreadPool(std::min<size_t>(count, usable_cores())).for_each(count, [&](size_t /*index*/, unsigned thread) {
    const size_t next = started++;
    if (next + 1 == count) all_started();
    if (!wanted) return;
    task(next);
    const double fraction = static_cast<double>(++done) / count;
    if (thread == 0 && progress) wanted = progress(fraction);
  });
}

}  // namespace

Pipelines::Pipelines(const Device& device, const std::string& cache_folder)
    : device_(device), cache_(device, cache_folder) {
  std::array<VkDescriptorSetLayoutBinding, gpu::kMostBindings> bindings{};
  for (uint32_t i = 0; i < gpu::kMostBindings; ++i) {
    bindings[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  }
  const VkDescriptorSetLayoutCreateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                            .flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR,
                                            .bindingCount = gpu::kMostBindings,
                                            .pBindings = bindings.data()};
  check(device.api().vkCreateDescriptorSetLayout(device.handle(), &set, nullptr, &set_layout_), "lay out descriptors");
  const VkPushConstantRange arguments{VK_SHADER_STAGE_COMPUTE_BIT, 0, gpu::kMostArguments * sizeof(uint32_t)};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .setLayoutCount = 1,
                                          .pSetLayouts = &set_layout_,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &arguments};
  check(device.api().vkCreatePipelineLayout(device.handle(), &layout, nullptr, &layout_), "lay out pipelines");
}

Pipelines::~Pipelines() {
  for (const auto& [key, entry] : pipelines_)
    device_.api().vkDestroyPipeline(device_.handle(), entry.pipeline, nullptr);
  device_.api().vkDestroyPipelineLayout(device_.handle(), layout_, nullptr);
  device_.api().vkDestroyDescriptorSetLayout(device_.handle(), set_layout_, nullptr);
}

void Pipelines::prepare(const gpu::Dispatches& dispatches) {
  std::vector<gpu::PipelineKey> keys(dispatches.size());
  std::ranges::transform(dispatches, keys.begin(), &gpu::Dispatch::pipeline);
  const std::vector<Entries::pointer> missing = find_missing(keys);
  compile_in_parallel(missing.size(), {}, [&](size_t i) { compile_once(missing[i]->first, missing[i]->second); });
  for (const Entries::pointer each : missing)
    check(each->second.result, format_text("compile the kernel {}", each->first.shader));
}

// The next caller starts as soon as this one has cores to spare, and only the last to finish writes the large file.
void Pipelines::prepare_ahead(std::span<const gpu::PipelineKey> keys, const Instruments::Progress& progress) {
  const std::vector<Entries::pointer> missing = find_missing(keys);
  ++preparing_ahead_;
  turn_.acquire();
  compile_in_parallel(
      missing.size(), progress, [&](size_t i) { compile_once(missing[i]->first, missing[i]->second); },
      [this] { turn_.release(); });
  if (--preparing_ahead_ == 0) cache_.save();
}

VkPipeline Pipelines::prepared(const gpu::PipelineKey& key) const {
  const std::scoped_lock lock(lookup_);
  return pipelines_.at(key).pipeline;
}

std::vector<CompiledKernel> Pipelines::describe(std::span<const gpu::PipelineKey> keys,
                                                const Instruments::Progress& progress) const {
  const bool asked = device_.adapter().reports_statistics;
  const VkPipelineCreateFlags capture =
      VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR | VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
  std::vector<CompiledKernel> kernels(keys.size());
  require_shaders(keys);
  compile_in_parallel(keys.size(), progress, [&](size_t i) {
    VkPipeline pipeline = VK_NULL_HANDLE;
    if (const VkResult result = compile(keys[i], asked ? capture : 0, pipeline); result != VK_SUCCESS) {
      kernels[i].error = format_text("Vulkan error {}", static_cast<int>(result));
    } else if (asked) {
      kernels[i] = read_statistics(device_, pipeline);
    }
    device_.api().vkDestroyPipeline(device_.handle(), pipeline, nullptr);
    const Shader& shader = shader_of(keys[i]);
    kernels[i].kernel = keys[i].shader;
    kernels[i].threads = keys[i].threads;
    kernels[i].asks_for_matrices =
        has_instruction(shader, Opcode::CooperativeMatrixMulAdd, Opcode::CooperativeMatrixMulAdd);
    kernels[i].asks_for_dot_products = has_instruction(shader, Opcode::SDot, Opcode::SUDotAccSat);
  });
  return kernels;
}

std::vector<Pipelines::Entries::pointer> Pipelines::find_missing(std::span<const gpu::PipelineKey> keys) {
  require_shaders(keys);
  const std::scoped_lock lock(lookup_);
  std::vector<Entries::pointer> missing;
  for (const gpu::PipelineKey& key : keys) {
    const Entries::pointer each = &*pipelines_.try_emplace(key).first;
    if (each->second.result != VK_SUCCESS && std::ranges::count(missing, each) == 0) missing.push_back(each);
  }
  return missing;
}

void Pipelines::compile_once(const gpu::PipelineKey& key, Entry& entry) {
  const std::scoped_lock lock(entry.compiling);
  if (entry.result == VK_SUCCESS) return;
  entry.result = compile(key, 0, entry.pipeline);
  cache_.note_change();
}

VkResult Pipelines::compile(const gpu::PipelineKey& key, VkPipelineCreateFlags capture, VkPipeline& pipeline) const {
  const Api& api = device_.api();
  const Shader& shader = shader_of(key);
  const gpu::Words constants = specialisation_of(key, device_.adapter().features.subgroup);
  std::vector<uint32_t> words = without_dead_code(key.fenced ? shader.fenced_code : shader.code, constants);
  if (device_.adapter().info.kind == DeviceKind::SoftwareGpu) keep_loops_rolled(words);
  const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = std::span(words).size_bytes(),
                                      .pCode = words.data()};
  VkShaderModule module = VK_NULL_HANDLE;
  if (const VkResult result = api.vkCreateShaderModule(device_.handle(), &code, nullptr, &module)) return result;

  std::vector<VkSpecializationMapEntry> entries(constants.size());
  for (uint32_t i = 0; i < entries.size(); ++i) entries[i] = {i, i * uint32_t{sizeof(uint32_t)}, sizeof(uint32_t)};
  const VkSpecializationInfo specialisation{static_cast<uint32_t>(entries.size()), entries.data(),
                                            constants.size() * sizeof(uint32_t), constants.data()};
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup_size{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = constants[kSubgroupId]};
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .flags = capture,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .pNext = device_.adapter().sets_subgroup_size ? &subgroup_size : nullptr,
                .flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module,
                .pName = "main",
                .pSpecializationInfo = &specialisation},
      .layout = layout_};
  VkPipelineCache cache = capture == 0 ? cache_.handle() : VK_NULL_HANDLE;
  const VkResult result = api.vkCreateComputePipelines(device_.handle(), cache, 1, &info, nullptr, &pipeline);
  api.vkDestroyShaderModule(device_.handle(), module, nullptr);
  return result;
}

}  // namespace ridge::vulkan
