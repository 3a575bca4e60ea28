#include "runtime/fitting.h"

#include <algorithm>

#include "base/error.h"
#include "base/setting.h"
#include "graph/instruments.h"
#include "runtime/expert_ram.h"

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

Fit fit_with_any_ram_for_experts(Backend& device, const Backend* host, const Plan& plan, Workload workload) {
  std::vector<Backend*> backends;
  backends.reserve(workload.earlier_gpus.size() + 1);
  for (const GpuShare& gpu : workload.earlier_gpus) backends.push_back(gpu.backend);
  backends.push_back(&device);
  const Stage on_host = stage_between(plan, 0, workload.cpu_cut(plan));
  Fit fit{.cpu_layers = static_cast<uint32_t>(on_host.plan.layers.size())};
  for (;; workload.context.size = fit.options.capacity.context / 2) {
    fit.devices = plan_devices(device, plan, workload);
    fit.options = fit.devices.back().options;
    fit.memory = {};
    uint64_t room = UINT64_MAX;
    for (size_t i = 0; i < backends.size(); ++i) {
      if (fit.devices[i].stage.empty()) continue;
      fit.memory += fit.devices[i].memory;
      room = std::min(room, ram_beside(backends[i]->device(), fit.devices[i].memory));
    }
    if (fit.cpu_layers > 0) fit.host_bytes = host->memory_need(on_host.plan, fit.options).total();
    const uint64_t need = fit.host_bytes + fit.memory.host_kv;
    if (need <= room) {
      // An integrated GPU's room already leaves the system its reserve.
      const bool shares_ram = device.device().kind == DeviceKind::IntegratedGpu;
      share_expert_ram(fit.devices, shares_ram ? room - need : (room - need) / 8 * 7, workload.offload);
      break;
    }
    if (workload.context.required || fit.options.capacity.context <= kPageTokens) refuse_for_ram(fit, need, room);
  }
  for (size_t i = 0; i < backends.size(); ++i) {
    const auto& [stage, options, memory] = fit.devices[i];
    fit.memory.host_experts += memory.host_experts;
    if (const Instruments* instruments = backends[i]->instruments())
      fit.offloaded_experts =
          std::max(fit.offloaded_experts, instruments->offloaded_share(stage.plan, stage.options(options)));
  }
  return fit;
}

}  // namespace

// Reading experts from the file is so slow that a default context yields, if that avoids it.
Fit fit_workload(Backend& device, const Backend* host, const Plan& plan, Workload workload) {
  Fit longest = fit_with_any_ram_for_experts(device, host, plan, workload);
  if (longest.memory.experts_lack() == 0 || workload.context.required) return longest;
  const uint32_t least = std::max(kUsualContext, workload.context.needed);
  for (uint32_t context = longest.options.capacity.context; context > least;) {
    workload.context.size = context = std::max(context / 2, least);
    Fit shorter = fit_with_any_ram_for_experts(device, host, plan, workload);
    if (shorter.memory.experts_lack() == 0) return shorter;
  }
  return longest;
}

uint32_t rows_for_offload(double share) { return share > 0.3 ? 8192 : share > 0.1 ? 4096 : 0; }

}  // namespace ridge
