#include "runtime/fitting.h"

#include "base/error.h"
#include "base/setting.h"
#include "engine/layer_split.h"
#include "graph/instruments.h"

namespace ridge {
namespace {

[[noreturn]] void refuse_for_ram(const Fit& fit, uint64_t need, uint64_t room) {
  const uint32_t context = fit.options.capacity.context;
  if (fit.cpu_layers > 0) {
    throw OutOfMemory("the CPU's {} layers need {} of RAM at a context of {}, but {} is free; raise {} or lower {}",
                      fit.cpu_layers, format_bytes(need), context, format_bytes(room), Setting::GpuLayers,
                      Setting::Context);
  }
  throw OutOfMemory("{} needs {} of RAM at a context of {}, but {} is free; lower {}", Setting::ResidentKv,
                    format_bytes(need), context, format_bytes(room), Setting::Context);
}

}  // namespace

Fit fit_workload(Backend& device, const Backend* host, const Plan& plan, Workload workload) {
  const LayerSplit split(plan, workload.gpu_layers);
  Fit fit{.cpu_layers = static_cast<uint32_t>(split.host.plan.layers.size())};
  for (;; workload.context.size = fit.options.capacity.context / 2) {
    fit.options = plan_memory(device, plan, workload);
    fit.memory = report_memory(device, plan, workload, fit.options);
    if (fit.cpu_layers > 0) fit.host_bytes = host->memory_need(split.host.plan, fit.options).total();
    const uint64_t need = fit.host_bytes + fit.memory.host_kv;
    const uint64_t room = ram_beside(device.device(), fit.memory);
    if (need <= room) break;
    if (workload.context.required || fit.options.capacity.context <= kPageTokens) refuse_for_ram(fit, need, room);
  }
  if (Instruments* instruments = device.instruments())
    fit.offloaded_experts = instruments->offloaded_share(split.device.plan, split.device.options(fit.options));
  return fit;
}

uint32_t rows_for_offload(double share) { return share > 0.3 ? 8192 : share > 0.1 ? 4096 : 0; }

}  // namespace ridge
