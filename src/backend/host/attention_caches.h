#pragma once

// Finds each attention op's KV cache in host memory.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>

#include "backend/host/host_memory.h"

namespace ridge {

struct Step;

// Where an attention op finds the pages of a span: through the span's table, or in the ring that its slot holds.
struct CacheView {
  StateView pool;
  uint32_t ring_pages = 0;
  size_t page_bytes = 0;

  uint16_t* page(const Span& span, uint32_t index) const {
    if (ring_pages == 0) return pool.at<uint16_t>(span.pages[index]);
    return reinterpret_cast<uint16_t*>(pool.at<std::byte>(span.slot) + index % ring_pages * page_bytes);
  }
};

// Gives each attention op its own cache or the one that it borrows. A span that would overwrite what its first queries
// need runs on a longer copy of its ring, which lasts until the next op with that window takes it.
class AttentionCaches {
 public:
  AttentionCaches(const Plan& plan, const Capacity& capacity);

  static size_t bytes(const Plan& plan, const Capacity& capacity);

  // Calls `attend` with the step's cache filled in.
  void run(const Attention& op, Step step, const std::function<void(const Step&)>& attend) const;

 private:
  const Plan& plan_;
  std::map<uint32_t, PageBuffer> copies_;  // by window
};

}  // namespace ridge
