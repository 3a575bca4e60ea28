#pragma once

// Which compiled function serves a pipeline. Nothing is compiled on the user's machine, so a kernel reads its constants
// from its argument, and has a form of its own only for those that decide its registers or its shared memory.

#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backend/gpu/dispatch.h"

namespace ridge::hip {

struct KernelEntry {
  std::string_view shader;
  std::string_view module;  // the name of its file in kernels/
  std::type_index params;
  uint32_t params_bytes;
  // Nothing if no form suits the pipeline.
  std::function<std::optional<std::string>(const gpu::PipelineKey&)> symbol;
};

// For a kernel with one form, which has the shader's name.
template <class Params>
KernelEntry kernel(std::string_view shader, std::string_view module) {
  return {shader, module, typeid(Params), sizeof(Params),
          [shader](const gpu::PipelineKey&) { return std::string(shader); }};
}

// For one with several. form(constants, threads) gives what follows that name and an underscore, or nothing.
template <class Params, class Form>
KernelEntry kernel(std::string_view shader, std::string_view module, Form form) {
  const auto symbol = [shader, form](const gpu::PipelineKey& key) -> std::optional<std::string> {
    decltype(Params::constants) constants{};
    std::memcpy(static_cast<void*>(&constants), key.constants.data(), sizeof(constants));
    const std::optional<std::string> suffix = form(constants, key.threads);
    if (!suffix) return {};
    return std::string(shader) + "_" + *suffix;
  };
  return {shader, module, typeid(Params), sizeof(Params), symbol};
}

// Each is in the file of that name in this folder.
std::vector<KernelEntry> attention_kernels();
std::vector<KernelEntry> decode_kernels();
std::vector<KernelEntry> delta_kernels();
std::vector<KernelEntry> experts_kernels();
std::vector<KernelEntry> plain_kernels();
std::vector<KernelEntry> project_kernels();

const std::vector<KernelEntry>& kernel_table();

// Throws if there is none of that name, or if it was built for another struct.
const KernelEntry& entry_of(const gpu::PipelineKey& pipeline);

}  // namespace ridge::hip
