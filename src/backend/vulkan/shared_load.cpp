#include "backend/vulkan/shared_load.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "backend/vulkan/vulkan_program.h"

namespace ridge::vulkan {
namespace {

// What a preparation computes, whichever ids its buffers have.
using Recipe = std::vector<std::tuple<PipelineKey, Words, std::array<uint32_t, 3>>>;

// Merges the buffer requests of several lowerings of a plan. Variants can be mixed within one program, so all read the
// same uploaded weights, activations and state, and ask for them in the same order. They differ in how much scratch
// they need, and in what their preparation derives.
class Merger {
 public:
  // The merged id of each of the plan's buffers.
  std::vector<BufferId> add(const LoweredPlan& lowered) {
    const std::span<const BufferRequest> requests = lowered.context().resources.requests();
    Recipe recipe;
    std::vector<bool> derived(requests.size());
    for (const Dispatch& dispatch : lowered.preparation()) {
      recipe.emplace_back(dispatch.pipeline, dispatch.arguments, dispatch.groups);
      for (const Binding binding : dispatch.bindings)
        derived[binding.buffer] = derived[binding.buffer] || binding.written;
    }
    const size_t recipe_number = recipes_.try_emplace(std::move(recipe), recipes_.size() + 1).first->second;

    std::map<Kind, uint32_t> counts;
    std::vector<BufferId> ids;
    for (const BufferRequest& request : requests) {
      const bool grows = request.content == Content::Scratch && request.fills.empty();
      const Kind kind{request.content, request.placement, request.fills.size(), grows ? 0 : request.bytes,
                      derived[ids.size()] ? recipe_number : 0};
      const auto [place, is_new] = places_.try_emplace({kind, counts[kind]++}, merged_.size());
      if (is_new) merged_.push_back(request);
      merged_[place->second].bytes = std::max(merged_[place->second].bytes, request.bytes);
      ids.push_back(place->second);
    }
    return ids;
  }

  Resources finish() && {
    Resources resources;
    for (BufferRequest& request : merged_) resources.add(std::move(request));
    return resources;
  }

 private:
  using Kind = std::tuple<Content, Placement, size_t, uint64_t, size_t>;

  std::map<Recipe, size_t> recipes_;
  std::map<std::pair<Kind, uint32_t>, BufferId> places_;
  std::vector<BufferRequest> merged_;
};

}  // namespace

std::unique_ptr<Program> start_program(const Device& device, Pipelines& pipelines, std::unique_ptr<LoweredPlan> lowered,
                                       Buffers buffers) {
  Commands commands(device);
  commands.dispatch(lowered->preparation(), pipelines, buffers);
  commands.run();
  return std::make_unique<VulkanProgram>(device, pipelines, std::move(lowered), std::move(buffers));
}

std::vector<std::unique_ptr<Program>> load_programs(const Device& device, Pipelines& pipelines, const Plan& plan,
                                                    std::span<const LoadOptions> options) {
  const uint64_t available = free_memory(device.api(), device.adapter());
  Merger merger;
  std::vector<std::pair<std::unique_ptr<LoweredPlan>, std::vector<BufferId>>> lowerings;
  for (const LoadOptions& each : options) {
    auto lowered = std::make_unique<LoweredPlan>(device.adapter().features, plan, each);
    lowered->spend_spare_memory(available);
    std::vector<BufferId> ids = merger.add(*lowered);
    lowerings.emplace_back(std::move(lowered), std::move(ids));
  }

  const Buffers all = allocate(device, std::move(merger).finish());
  std::vector<std::unique_ptr<Program>> programs;
  for (auto& [lowered, ids] : lowerings) {
    Buffers buffers;
    for (const BufferId id : ids) buffers.push_back(all[id]);
    programs.push_back(start_program(device, pipelines, std::move(lowered), std::move(buffers)));
  }
  return programs;
}

}  // namespace ridge::vulkan
