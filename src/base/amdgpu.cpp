#include "base/amdgpu.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/resources.h"
#include "base/system_files.h"
#include "base/text_format.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDriverFolder = "sys/bus/pci/drivers/amdgpu";
constexpr uint64_t kPageBytes = 4096;

}  // namespace

Amdgpu::Amdgpu(std::string pci_address, fs::path root)
    : pci_address_(std::move(pci_address)), root_(std::move(root)), folder_(root_ / kDriverFolder / pci_address_) {}

bool Amdgpu::drives_any(const fs::path& root) {
  return std::ranges::any_of(folder_entries(root / kDriverFolder),
                             [&](const fs::path& entry) { return Amdgpu(entry.filename().string(), root).exists(); });
}

uint64_t Amdgpu::generation() const { return number_after(folder_ / "ip_discovery/die/0/GC/0/major").value_or(0); }

uint64_t Amdgpu::vram_bytes() const { return number_after(folder_ / "mem_info_vram_total").value_or(0); }

uint64_t Amdgpu::unused_vram() const {
  const uint64_t total = vram_bytes();
  return total - std::min(total, number_after(folder_ / "mem_info_vram_used").value_or(0));
}

uint64_t Amdgpu::gtt_bytes() const { return number_after(folder_ / "mem_info_gtt_total").value_or(0); }

uint64_t Amdgpu::usable_gtt() const {
  const uint64_t offered = gtt_bytes();
  const uint64_t pages = number_after(root_ / "sys/module/ttm/parameters/pages_limit").value_or(0);
  return pages > 0 && pages < offered / kPageBytes ? pages * kPageBytes : offered;
}

std::string Amdgpu::raising_gtt() const {
  if (!exists()) return {};
  const uint64_t pages = (total_memory(root_) - reserved_memory(root_)) / kPageBytes;
  return format_text("boot with ttm.pages_limit={}, and without amdgpu.gttsize", pages);
}

bool Amdgpu::may_suspend() const { return line_after(folder_ / "power/control") == "auto"; }

bool Amdgpu::has_suspended() const { return number_after(folder_ / "power/runtime_suspended_time").value_or(0) > 0; }

uint64_t Amdgpu::displaced_bytes(const fs::path& process) const {
  if (!exists()) return 0;
  uint64_t kibibytes = 0;
  std::set<std::string> clients;  // one client can have several file descriptors
  for (const fs::path& file : folder_entries(root_ / "proc" / process / "fdinfo")) {
    if (line_after(file, "drm-pdev:") != pci_address_) continue;
    if (!clients.insert(line_after(file, "drm-client-id:")).second) continue;
    // The kernel's own count of evicted bytes omits buffers that are allowed in RAM, as RADV's are by default.
    const uint64_t requested = number_after(file, "amd-requested-vram:").value_or(0);
    const uint64_t present = number_after(file, "drm-memory-vram:").value_or(requested);
    kibibytes +=
        std::max(requested - std::min(requested, present), number_after(file, "amd-evicted-vram:").value_or(0));
  }
  return kibibytes * 1024;
}

}  // namespace ridge
