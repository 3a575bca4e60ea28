#include "lab/windows_findings.h"

#include "base/setting.h"
#include "base/text_format.h"

namespace ridge {
namespace {

void examine_reset(const WddmMachine& machine, Findings& findings) {
  if (machine.reset_seconds >= WddmMachine().reset_seconds) return;
  findings.push_back({"reset-delay", format_text("Windows resets a busy GPU after only {} s", machine.reset_seconds),
                      "a slow step may end the reply, and repeated resets crash Windows",
                      "delete TdrDelay from the registry's GraphicsDrivers key, and restart"});
}

void examine_shared_ram(const WindowsGpuQuery& query, Findings& findings) {
  const uint64_t usable = query.gpu.local.budget + query.gpu.non_local.budget;
  const uint64_t memory = query.gpu.dedicated_bytes + query.ram_bytes;
  if (usable >= 0.7 * memory) return;
  findings.push_back(
      {"dedicated-memory",
       format_text("the GPU may use only {} of the {} of RAM", format_bytes(usable), format_bytes(memory)),
       "a model or a context that would fit the RAM is refused, or its experts go to the CPU",
       kRaisingDedicatedMemory});
}

// Windows always keeps up to a fifth for itself.
void examine_budget(const WddmGpu& gpu, Findings& findings) {
  if (gpu.local.budget >= 0.75 * gpu.dedicated_bytes) return;
  findings.push_back({"memory-budget",
                      format_text("Windows allows Ridge only {} of the {} of VRAM", format_bytes(gpu.local.budget),
                                  format_bytes(gpu.dedicated_bytes)),
                      "a shorter context, or fewer experts on the GPU",
                      "close games, browsers and other models that use the card"});
}

void examine_page_file(const WindowsGpuQuery& query, Findings& findings) {
  if (query.machine.uncommitted_bytes >= query.gpu.local.budget) return;
  findings.push_back(
      {"page-file",
       format_text("the RAM and the page file have room for {}, less than the {} of VRAM that they must back",
                   format_bytes(query.machine.uncommitted_bytes), format_bytes(query.gpu.local.budget)),
       "unless the page file can grow, a model that fits the card may run out of memory",
       "let Windows manage the page file's size, or enlarge it"});
}

void examine_monitor(const WddmGpu& gpu, Findings& findings) {
  if (gpu.has_monitor) return;
  findings.push_back(
      {"runtime-suspend", "the card has no monitor, so Windows may power it down and move its VRAM to RAM",
       Message::format("after a pause longer than {}, a request waits for the whole model to be copied back",
                       Setting::KeepAwake),
       Message::format("raise {}, or connect a monitor to the card", Setting::KeepAwake)});
}

}  // namespace

Findings examine_windows(const WddmMachine& machine) {
  if (!machine.on_battery) return {};
  return {
      {"battery", "the machine runs on its battery", "the CPU and the GPU may be held to lower clocks", "plug it in"}};
}

Findings examine_windows_gpu(const WindowsGpuQuery& query) {
  Findings findings;
  if (query.kind == DeviceKind::SoftwareGpu) return findings;
  examine_reset(query.machine, findings);
  if (query.kind == DeviceKind::IntegratedGpu) {
    examine_shared_ram(query, findings);
    return findings;
  }
  examine_budget(query.gpu, findings);
  examine_page_file(query, findings);
  if (query.small_bar) findings.push_back(small_bar_finding("the CPU can reach only a part of the VRAM"));
  examine_monitor(query.gpu, findings);
  return findings;
}

}  // namespace ridge
