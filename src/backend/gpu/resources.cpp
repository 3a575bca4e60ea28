#include "backend/gpu/resources.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

// Shaders read 16 bytes at a time, and a buffer cannot be empty.
uint64_t padded(uint64_t bytes) { return round_up(std::max<uint64_t>(bytes, 1), 16); }

}  // namespace

BufferId Resources::add(BufferRequest request) {
  request.bytes = padded(request.bytes);
  requests_.push_back(std::move(request));
  owners_.push_back(asking_);
  return requests_.size() - 1;
}

void Resources::replace(BufferId id, BufferRequest request) {
  request.bytes = padded(request.bytes);
  requests_[id] = std::move(request);
}

BufferId Resources::add_constants(std::vector<float> values) {
  const uint64_t bytes = padded(values.size() * sizeof(float));
  values.resize(bytes / sizeof(float));
  auto write = [copy = std::move(values), bytes](uint32_t /*piece*/, std::byte* target) {
    std::memcpy(target, copy.data(), bytes);
  };
  return add({Content::Weights, bytes, {{.piece_bytes = bytes, .write = std::move(write)}}});
}

BufferId Resources::scratch(uint32_t index, uint64_t bytes) {
  for (auto next = static_cast<uint32_t>(scratch_.size()); next <= index; ++next) {
    scratch_.push_back(add({}));
    owners_.back() = {Owner::Kind::Scratch, next};
  }
  uint64_t& size = requests_[scratch_[index]].bytes;
  size = std::max(size, padded(bytes));
  return scratch_[index];
}

MemoryNeed Resources::need() const {
  MemoryNeed need;
  for (const BufferRequest& request : requests_) {
    if (request.content == Content::Weights) {
      need.weights += request.bytes;
    } else if (request.content == Content::Pages && request.placement == Placement::Host) {
      need.host_state += request.bytes;
    } else {
      (request.content == Content::Scratch ? need.scratch : need.state) += request.bytes;
    }
  }
  return need;
}

}  // namespace ridge::gpu
