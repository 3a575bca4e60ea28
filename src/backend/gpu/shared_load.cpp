#include "backend/gpu/shared_load.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "backend/gpu/program.h"
#include "backend/gpu/runtime/upload.h"

namespace ridge::gpu {
namespace {

std::vector<size_t> hash_first_pieces(const BufferRequest& request) {
  std::vector<size_t> hashes;
  for (const Fill& fill : request.fills) {
    if (fill.count == 0) continue;
    std::vector<std::byte> piece(fill.piece_bytes);
    fill.write(0, piece.data());
    hashes.push_back(std::hash<std::string_view>()({reinterpret_cast<const char*>(piece.data()), piece.size()}));
  }
  return hashes;
}

}  // namespace

std::vector<BufferId> BufferMerger::add(const Resources& resources, const Dispatches& preparation) {
  Recipe recipe;
  std::vector<bool> prepared(resources.requests().size());
  for (const Dispatch& dispatch : preparation) {
    recipe.emplace_back(dispatch.pipeline, dispatch.arguments, dispatch.groups);
    for (const Binding& binding : dispatch.bindings) {
      if (binding.written) prepared[binding.buffer] = true;
    }
  }
  const size_t recipe_number = recipes_.try_emplace(std::move(recipe), recipes_.size() + 1).first->second;

  std::map<Identity, size_t> counts;
  std::vector<BufferId> ids;
  for (BufferId id = 0; id < prepared.size(); ++id) {
    const BufferRequest& request = resources.requests()[id];
    const bool grows = request.content == Content::Scratch && request.fills.empty();
    const Identity identity{.owner = resources.owner(id),
                            .content = request.content,
                            .placement = request.placement,
                            .bytes = grows ? 0 : request.bytes,
                            .samples = hash_first_pieces(request),
                            .recipe = prepared[id] ? recipe_number : 0};
    std::vector<BufferId>& alike = ids_[identity];
    const size_t rank = counts[identity]++;
    if (rank == alike.size()) {
      alike.push_back(merged_.size());
      merged_.push_back(request);
    }
    uint64_t& bytes = merged_[alike[rank]].bytes;
    bytes = std::max(bytes, request.bytes);
    ids.push_back(alike[rank]);
  }
  return ids;
}

Resources BufferMerger::finish() && {
  Resources resources;
  for (BufferRequest& request : merged_) resources.add(std::move(request));
  return resources;
}

std::vector<std::unique_ptr<Program>> load_programs(Executor& executor, const Plan& plan,
                                                    std::span<const LoadOptions> options) {
  const Device& device = executor.device();
  const uint64_t available = device.heaps().unused();
  BufferMerger merger;
  std::vector<std::pair<std::unique_ptr<LoweredPlan>, std::vector<BufferId>>> lowerings;
  for (const LoadOptions& each : options) {
    auto lowered = std::make_unique<LoweredPlan>(device.features(), plan, each);
    lowered->spend_spare_memory(available);
    std::vector<BufferId> ids = merger.add(lowered->context().resources, lowered->preparation());
    lowerings.emplace_back(std::move(lowered), std::move(ids));
  }

  const Buffers all = upload(executor, std::move(merger).finish());
  std::vector<std::unique_ptr<Program>> programs;
  for (auto& [lowered, ids] : lowerings) {
    Buffers buffers;
    for (const BufferId id : ids) buffers.push_back(all[id]);
    programs.push_back(std::make_unique<GpuProgram>(executor, std::move(lowered), std::move(buffers)));
  }
  return programs;
}

}  // namespace ridge::gpu
