#include "backend/hip/variants/kernel_table.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"

namespace ridge::hip {

const std::vector<KernelEntry>& kernel_table() {
  static const std::vector<KernelEntry> table = [] {
    std::vector<KernelEntry> all;
    for (const auto family :
         {attention_kernels, decode_kernels, delta_kernels, experts_kernels, plain_kernels, project_kernels})
      std::ranges::move(family(), std::back_inserter(all));
    return all;
  }();
  return table;
}

const KernelEntry& entry_of(const gpu::PipelineKey& pipeline) {
  const auto entry = std::ranges::find(kernel_table(), pipeline.shader, &KernelEntry::shader);
  if (entry == kernel_table().end() || entry->params != pipeline.params)
    throw Error("this build has no HIP kernel {} with such arguments; please report this", pipeline.shader);
  return *entry;
}

}  // namespace ridge::hip
