#pragma once

// A mixture's packed experts (graph/packed_expert.h), as the kernels address them.

#include <vector>

#include "backend/gpu/kernels/common/banks.h"
#include "backend/gpu/kernels/project/products.h"

namespace ridge::gpu {

class ExpertLayout {
 public:
  // The bank has no buffer. Its first segment is a routed expert's; a second is a shared expert's, if that differs.
  struct Product {
    Bank bank;
    Finish finish;
  };

  explicit ExpertLayout(const Mixture& op);

  // Gate and up, as one product if their types allow, and lastly down.
  const std::vector<Product>& products() const { return products_; }

  uint64_t routed_bytes() const { return routed_bytes_; }
  uint64_t shared_bytes() const { return shared_bytes_; }

  // A layer's buffer has the shared experts, and then slots for routed ones.
  uint64_t slot_offset(uint32_t slot) const { return op_->shared * shared_bytes_ + slot * routed_bytes_; }

  // Threads may share the work by taking one of the parts each.
  void pack(uint32_t expert, std::byte* target, uint32_t part = 0, uint32_t parts = 1) const;

 private:
  std::vector<Product> lay_out(const Expert& expert, Resources& resources) const;

  const Mixture* op_;
  std::vector<Product> products_;
  uint64_t routed_bytes_ = 0;
  uint64_t shared_bytes_ = 0;
};

}  // namespace ridge::gpu
