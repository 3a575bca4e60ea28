#include "backend/hip/runtime/pipelines.h"

#include "backend/hip/runtime/modules.h"
#include "backend/hip/variants/kernel_table.h"
#include "base/error.h"

namespace ridge::hip {
namespace {

double attribute_of(FunctionHandle function, FunctionAttribute attribute) {
  int value = 0;
  check(api().hipFuncGetAttribute(&value, attribute, function), "ask about a kernel");
  return value;
}

}  // namespace

void Pipelines::prepare(const gpu::Dispatches& dispatches) {
  for (const gpu::Dispatch& dispatch : dispatches) prepared(dispatch.pipeline);
}

// Loading takes too little time to be worth doing ahead.
void Pipelines::prepare_ahead(std::span<const gpu::PipelineKey> /*keys*/, const Instruments::Progress& progress) {
  progress(1);
}

std::vector<CompiledKernel> Pipelines::describe(std::span<const gpu::PipelineKey> keys,
                                                const Instruments::Progress& progress) const {
  std::vector<CompiledKernel> kernels;
  for (const gpu::PipelineKey& key : keys) {
    CompiledKernel& kernel = kernels.emplace_back(CompiledKernel{
        .kernel = std::string(key.shader), .threads = key.threads, .subgroup = adapter_.features.subgroup});
    try {
      FunctionHandle function = prepared(key).function;
      // A word of a thread's private memory holds a register that has spilled.
      kernel.statistics = {{"Register Count", attribute_of(function, FunctionAttribute::NumRegs)},
                           {"Spill Count", attribute_of(function, FunctionAttribute::LocalSizeBytes) / 4},
                           {"Shared Memory Size", attribute_of(function, FunctionAttribute::SharedSizeBytes)}};
    } catch (const Error& error) {
      kernel.error = error.what();
    }
  }
  progress(1);
  return kernels;
}

Pipeline Pipelines::prepared(const gpu::PipelineKey& key) const {
  const std::scoped_lock lock(mutex_);
  if (const auto known = pipelines_.find(key); known != pipelines_.end()) return known->second;
  const KernelEntry& entry = entry_of(key);
  const std::optional<std::string> symbol = entry.symbol(key);
  if (!symbol) throw Error("this build has no form of the kernel {} for such sizes; please report this", key.shader);
  adapter_.make_current();
  Pipeline pipeline{.params_bytes = entry.params_bytes};
  check(api().hipModuleGetFunction(&pipeline.function, loaded(entry.module), symbol->c_str()),
        format_text("find the kernel {}", *symbol));
  return pipelines_[key] = pipeline;
}

ModuleHandle Pipelines::loaded(std::string_view name) const {
  Module& module = modules_[name];
  if (module.handle == nullptr) {
    module.image = module_image(adapter_.chip, name);
    ModuleHandle handle = nullptr;
    check(api().hipModuleLoadData(&handle, module.image.c_str()), format_text("load the kernels of {}", name));
    module.handle.reset(handle);
  }
  return module.handle.get();
}

}  // namespace ridge::hip
