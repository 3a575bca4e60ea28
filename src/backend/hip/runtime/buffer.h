#pragma once

// Memory on the GPU, or pinned in the host's RAM, where kernels reach it at the same address.

#include "backend/hip/runtime/adapter.h"

namespace ridge::hip {

class Buffer final : public gpu::Buffer {
 public:
  Buffer(const Adapter& adapter, uint64_t bytes, gpu::Placement placement);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() override;

  uint64_t bytes() const override { return bytes_; }
  const void* block() const override { return address_; }

  static std::byte* address_of(const gpu::Buffer& buffer) {
    return static_cast<std::byte*>(static_cast<const Buffer&>(buffer).address_);
  }

 private:
  void* host_address() const override { return on_host_ ? address_ : nullptr; }

  uint64_t bytes_;
  bool on_host_;
  std::atomic<uint64_t>& total_;
  void* address_ = nullptr;
};

}  // namespace ridge::hip
