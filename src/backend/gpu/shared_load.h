#pragma once

// Loads a plan several times over, with other variants each time, in little more memory than one load takes.

#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "backend/gpu/resources.h"
#include "backend/gpu/runtime/executor.h"

namespace ridge::gpu {

// Merges the buffer requests of several lowerings of one plan. Two requests become one buffer if they have the same
// owner, use and size, start with the same uploaded bytes, and are filled by the same preparation or by none. Scratch
// need not agree in size. Only between requests that are alike in all this does their order decide.
class BufferMerger {
 public:
  // The merged id of each request.
  std::vector<BufferId> add(const Resources& resources, const Dispatches& preparation);

  Resources finish() &&;

 private:
  // What a preparation computes, whichever ids its buffers have.
  using Recipe = std::vector<std::tuple<PipelineKey, decltype(Dispatch::arguments), decltype(Dispatch::groups)>>;

  struct Identity {
    Owner owner;
    Content content = Content::Scratch;
    Placement placement = Placement::Device;
    uint64_t bytes = 0;
    std::vector<size_t> samples;  // a hash of each fill's first piece
    size_t recipe = 0;            // counting from 1

    auto operator<=>(const Identity&) const = default;
  };

  std::map<Recipe, size_t> recipes_;
  std::map<Identity, std::vector<BufferId>> ids_;
  std::vector<BufferRequest> merged_;
};

// One program for each of the options, which have one capacity. They share weights, activations and state.
std::vector<std::unique_ptr<Program>> load_programs(Executor& executor, const Plan& plan,
                                                    std::span<const LoadOptions> options);

}  // namespace ridge::gpu
