#pragma once

// Finds each pipeline's kernel in the chip's modules, which are loaded when they are first needed.

#include <map>
#include <mutex>

#include "backend/hip/runtime/adapter.h"
#include "backend/hip/runtime/api.h"

namespace ridge::hip {

struct Pipeline {
  FunctionHandle function = nullptr;
  uint32_t params_bytes = 0;
};

class Pipelines final : public gpu::Pipelines {
 public:
  explicit Pipelines(const Adapter& adapter) : adapter_(adapter) {}

  void prepare(const gpu::Dispatches& dispatches) override;
  void prepare_ahead(std::span<const gpu::PipelineKey> keys, const Instruments::Progress& progress) override;
  std::vector<CompiledKernel> describe(std::span<const gpu::PipelineKey> keys,
                                       const Instruments::Progress& progress) const override;

  Pipeline prepared(const gpu::PipelineKey& key) const;

 private:
  // The runtime may keep pointing into the image.
  struct Module {
    std::string image;
    Owned<ModuleHandle> handle{nullptr, api().hipModuleUnload};
  };

  ModuleHandle loaded(std::string_view name) const;

  const Adapter& adapter_;
  mutable std::mutex mutex_;
  mutable std::map<std::string_view, Module> modules_;
  mutable std::map<gpu::PipelineKey, Pipeline> pipelines_;
};

}  // namespace ridge::hip
