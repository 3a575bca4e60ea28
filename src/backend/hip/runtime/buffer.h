#pragma once

// Memory on the GPU, or pinned in the host's RAM, where kernels reach it at the same address. A mirrored buffer has
// both.

#include <optional>

#include "backend/hip/runtime/adapter.h"

namespace ridge::hip {

class Allocation {
 public:
  Allocation(const Adapter& adapter, uint64_t bytes, bool on_host);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  void* address() const { return address_; }

 private:
  uint64_t bytes_;
  bool on_host_;
  std::atomic<uint64_t>& total_;
  void* address_ = nullptr;
};

class Buffer final : public gpu::Buffer {
 public:
  Buffer(const Adapter& adapter, uint64_t bytes, gpu::Placement placement);

  uint64_t bytes() const override { return bytes_; }
  const void* block() const override { return address_of(*this); }

  // For kernels and copies.
  static std::byte* address_of(const gpu::Buffer& buffer);

 private:
  void* host_address() const override { return on_host_ ? on_host_->address() : nullptr; }

  uint64_t bytes_;
  std::optional<Allocation> on_device_;
  std::optional<Allocation> on_host_;
};

}  // namespace ridge::hip
