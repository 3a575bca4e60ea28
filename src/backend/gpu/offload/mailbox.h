#pragma once

// What the host and the kernels tell each other about an offloaded layer.

#include <map>
#include <span>
#include <vector>

#include "backend/gpu/kernels/experts/expert_store.h"
#include "backend/gpu/offload/copier.h"
#include "backend/gpu/offload/miss_plan.h"
#include "base/page_buffer.h"
#include "graph/host_experts.h"

namespace ridge::gpu {

class Mailbox {
 public:
  Mailbox(const ExpertStore& store, const Buffers& buffers, ThreadPool& threads);

  // These three need the layer's routing to have ended.
  Demand demand(size_t layer, uint32_t rows) const;
  std::vector<ExpertJob> jobs(size_t layer, uint32_t rows, std::span<const uint32_t> experts) const;
  const float* inputs() const { return buffers_[store_.host_rows]->mapped<float>().data(); }

  // For the layer's products. The caller then says when those will have read them.
  void write_places(size_t layer, const Shelf& cache, std::span<const Upload> streamed);
  void places_read(size_t layer, Ticket ticket) { places_read_[store_.places(layer)] = ticket; }

  void write_arrived_places(size_t layer, std::span<const Upload> arrived) const;

  // Zeros to which the CPU adds its experts' results. Mapped memory may be slow to read, so they lie elsewhere.
  float* begin_sums(size_t layer, uint32_t rows);

  // Hands over those sums, or says that there are none.
  void send_sums();

 private:
  std::span<const params::Route> routes() const { return buffers_[store_.host_routes]->mapped<const params::Route>(); }

  const ExpertStore& store_;
  const Buffers& buffers_;
  ThreadPool& threads_;
  std::map<BufferId, Ticket> places_read_;
  PageBuffer sums_;
  size_t sum_count_ = 0;
};

}  // namespace ridge::gpu
