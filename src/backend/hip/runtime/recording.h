#pragma once

// A list of commands. One that holds only kernels becomes a graph when it runs for the second time.

#include <variant>

#include "backend/hip/runtime/pipelines.h"
#include "backend/hip/runtime/stream.h"

namespace ridge::hip {

class Recording final : public gpu::Recording {
 public:
  Recording(const Adapter& adapter, const Pipelines& pipelines) : adapter_(adapter), pipelines_(pipelines) {}

  void dispatch(const gpu::Dispatch& dispatch, std::span<const uint32_t> arguments,
                const gpu::Buffers& buffers) override;
  void copy(const gpu::Buffer& from, const gpu::Buffer& to, std::span<const gpu::CopyRegion> regions) override;
  void fill(const gpu::Buffer& buffer, uint32_t word) override;

  // A stream orders all its work, so these only say which kernels must not go to different streams.
  void publish(gpu::Consumer /*consumer*/) override { may_overlap_ = false; }
  void barrier(std::span<const gpu::Dispatch> /*finished*/) override { may_overlap_ = false; }

  // The runtime gives the driver each kernel by itself.
  void split() override {}
  void finish() override {}

  void reserve_stamps(uint32_t count) override;
  void stamp() override;
  std::vector<double> stamped_seconds() const override;
  void restart() override;

  // Does not wait. The device must be current.
  void run(const Streams& streams) const;

 private:
  struct Kernel {
    FunctionHandle function;
    uint32_t threads;
    std::array<uint32_t, 3> groups;
    gpu::Words call;  // its one argument
  };
  using Kernels = std::vector<Kernel>;  // that may overlap
  struct Copy {
    const std::byte* from;
    std::byte* to;
    uint64_t bytes;
  };
  struct Fill {
    std::byte* to;
    uint64_t words;
    uint32_t word;
  };
  struct Stamp {
    size_t index;
  };

  static void start(const Kernels& kernels, const Streams& streams);
  static void start(const Copy& copy, const Streams& streams);
  static void start(const Fill& fill, const Streams& streams);
  void start(const Stamp& stamp, const Streams& streams) const;
  void start_each(const Streams& streams) const;
  bool suits_a_graph() const;
  ExecutableHandle capture(const Streams& streams) const;

  const Adapter& adapter_;
  const Pipelines& pipelines_;
  std::vector<std::variant<Kernels, Copy, Fill, Stamp>> commands_;
  bool may_overlap_ = false;  // the next kernel, with those of the last command
  std::vector<Event> stamps_;
  size_t stamped_ = 0;
  mutable uint64_t runs_ = 0;
  mutable Owned<ExecutableHandle> graph_{nullptr, api().hipGraphExecDestroy};
};

}  // namespace ridge::hip
