#include "lab/findings.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <future>
#include <utility>

#include "base/amdgpu.h"
#include "base/error.h"
#include "base/resources.h"
#include "base/setting.h"
#include "base/split.h"
#include "base/system_files.h"
#include "base/text_file.h"
#include "base/wddm.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr int kLoads = 5;
constexpr std::chrono::milliseconds kReadingInterval{30};
constexpr uint64_t kFirstGenerationWithMatrices = 11;

// Empty if the file is absent or unreadable, as many are on other kernels and cards.
std::string read(const fs::path& path) {
  try {
    std::string text = read_text_file(path.string());
    return text.erase(text.find_last_not_of(" \n") + 1);
  } catch (const InputError&) {
    return {};
  }
}

// The number that the text starts with, decimal or 0x..., or 0.
double number(const std::string& text) { return std::strtod(text.c_str(), nullptr); }

void examine_power_level(const fs::path& card, Findings& findings) {
  const std::string level = read(card / "power_dpm_force_performance_level");
  if (level.empty() || level == "auto" || level == "high") return;
  findings.push_back({"power-level", format_text("the power level is forced to '{}'", level),
                      level == "profile_peak"
                          ? "a card at its power limit can throttle its memory, which slows decoding"
                          : "the clocks may not rise under load, which can cost half the speed or more",
                      "as root, write 'auto' to the card's power_dpm_force_performance_level"});
}

// Lines such as "1: 2200Mhz *", where the star marks the present level. Deep sleep is the level "S".
struct Clock {
  double present = 0;
  double top = 0;

  void read_from(const fs::path& path) {
    const std::string text = read(path);
    for (const std::string_view line : split(text, '\n')) {
      const double megahertz = number(std::string(line.substr(line.find(':') + 1)));
      top = std::max(top, megahertz);
      if (line.find('*') != std::string_view::npos) present = std::max(present, megahertz);
    }
  }
};

void examine_clocks(const Clock& shader, const Clock& memory, Findings& findings) {
  const auto report = [&](const char* name, const Clock& clock, double least_share, const char* work) {
    if (clock.present == 0 || clock.present >= least_share * clock.top) return;
    findings.push_back(
        {format_text("{}-clock", name),
         format_text("under load the {} clock stays at {:.0f} of {:.0f} MHz", name, clock.present, clock.top),
         format_text("up to {:.0f}% of {} speed", 100 * (1 - clock.present / clock.top), work),
         "check the power level, the power cap and the cooling; then try another kernel and firmware"});
  };
  // The top shader level is a boost that few cards sustain.
  report("shader", shader, 0.8, "prefill");
  report("memory", memory, 0.95, "decode");
}

void examine_bar(const fs::path& card, Findings& findings) {
  const double visible = number(read(card / "mem_info_vis_vram_total"));
  const double all = number(read(card / "mem_info_vram_total"));
  if (visible == 0 || visible >= 0.9 * all) return;
  findings.push_back(small_bar_finding(
      format_text("the CPU can reach only {} of {} of VRAM", format_bytes(visible), format_bytes(all))));
}

struct Link {
  double speed = 0;  // GT/s
  double lanes = 0;

  double capacity() const { return speed * lanes; }
};

// A Radeon sits behind a switch on its own board and always reports a full link to it, so every bridge above counts.
// `which` is "current" or "max". With `on_board`, only the card's own switch counts, which has the GPU's vendor.
Link narrowest_link(const fs::path& card, const std::string& which, bool on_board) {
  Link narrowest;
  std::error_code ignored;
  for (fs::path device = fs::canonical(card, ignored); device.has_relative_path(); device = device.parent_path()) {
    if (on_board && read(device / "vendor") != read(card / "vendor")) break;
    const Link link{number(read(device / (which + "_link_speed"))), number(read(device / (which + "_link_width")))};
    if (link.capacity() > 0 && (narrowest.capacity() == 0 || link.capacity() < narrowest.capacity())) narrowest = link;
  }
  return narrowest;
}

void examine_link(const fs::path& card, Link present, Findings& findings) {
  const Link best = narrowest_link(card, "max", true);
  if (present.capacity() == 0 || 2 * present.capacity() >= best.capacity()) return;
  findings.push_back(
      {"pcie-link",
       format_text("the PCIe link runs at {} GT/s x{}, and the card can do {} GT/s x{}", present.speed, present.lanes,
                   best.speed, best.lanes),
       format_text("loading weights and copying offloaded experts take up to {:.0f} times as long",
                   best.capacity() / present.capacity()),
       present.lanes < best.lanes
           ? format_text("move the card to a slot that is wired to the CPU with {} lanes, and check any riser",
                         best.lanes)
           : "check the slot's PCIe generation in the firmware's setup, and any riser; an older board has no faster "
             "one"});
}

// The highest that were seen while the card worked. They fall within moments of its becoming idle.
struct Peaks {
  Clock shader;
  Clock memory;
  Link link;

  Peaks(const fs::path& card, const std::function<void()>& load) {
    for (int i = 0; i < kLoads; ++i) {
      std::future<void> loading = std::async(std::launch::async, load);
      for (bool ended = false; !ended;) {
        ended = loading.wait_for(kReadingInterval) == std::future_status::ready;
        shader.read_from(card / "pp_dpm_sclk");
        memory.read_from(card / "pp_dpm_mclk");
        link = std::ranges::max(link, narrowest_link(card, "current", false), {}, &Link::capacity);
      }
      loading.get();
    }
  }
};

void examine_ecc(const fs::path& card, Findings& findings) {
  constexpr uint64_t kMemoryController = 1;
  const auto features = static_cast<uint64_t>(number(line_after(card / "ras" / "features", "feature mask:")));
  if ((features & kMemoryController) == 0) return;
  findings.push_back({"ecc", "error correction is on for the card's memory",
                      "some VRAM, and by others' reports about 9% of decode speed on RDNA4",
                      "if you can do without it, boot with amdgpu.ras_enable=0"});
}

// The carve-out is part of the same RAM, but the system does not count it.
void examine_gtt(const fs::path& root, const Amdgpu& gpu, Findings& findings) {
  const uint64_t usable = gpu.vram_bytes() + gpu.usable_gtt();
  const uint64_t memory = gpu.vram_bytes() + total_memory(root);
  if (gpu.usable_gtt() == 0 || usable >= 0.7 * memory) return;
  findings.push_back(
      {"gtt-size", format_text("the GPU may use only {} of the {} of RAM", format_bytes(usable), format_bytes(memory)),
       "a model or a context that would fit the RAM is refused, or its experts go to the CPU", gpu.raising_gtt()});
}

void examine_eviction(const fs::path& root, const Amdgpu& card, Findings& findings) {
  uint64_t displaced = 0;
  for (const fs::path& process : folder_entries(root / "proc")) {
    const bool is_link = number(process.filename().string()) == 0;  // "self" would count twice
    if (!is_link && read(process / "comm") == "ridge") displaced += card.displaced_bytes(process.filename());
  }
  if (displaced <= kHarmlessDisplacement) return;
  findings.push_back({"evicted",
                      format_text("the driver has moved {} of a running Ridge out of VRAM", format_bytes(displaced)),
                      "those bytes cross PCIe for every token, at a tenth of VRAM's speed or less",
                      Message::format("Ridge brings them back at its next request if it can make room; otherwise close "
                                      "other programs that use the card, or start it with a lower {}",
                                      Setting::MemoryLimit)});
}

void examine_suspension(const Amdgpu& card, Findings& findings) {
  if (!card.may_suspend() || !card.has_suspended()) return;
  findings.push_back(
      {"runtime-suspend", "the card powers down when it is idle, and its VRAM is moved to RAM",
       Message::format("after a pause longer than {}, a request waits for the whole model to be copied back",
                       Setting::KeepAwake),
       Message::format("raise {} or, at the price of idle power, write 'on' to the card's power/control",
                       Setting::KeepAwake)});
}

struct HarmfulSetting {
  const char* variable;
  const char* word;  // in its value
  const char* cost;
};

constexpr const char* kLowClock = "it asks for the lowest clock";
constexpr const char* kWaits = "the driver waits after every dispatch, which slows decoding several times";
constexpr const char* kRecompiles = "kernels may be compiled again at every start";
constexpr const char* kValidates = "every call is validated, which slows starting and recording";

constexpr std::array kHarmfulSettings{
    HarmfulSetting{"RADV_PROFILE_PSTATE", "peak",
                   "by others' reports, throttling then costs RDNA4 23% of decode speed"},
    HarmfulSetting{"RADV_PROFILE_PSTATE", "min_sclk", kLowClock},
    HarmfulSetting{"RADV_PROFILE_PSTATE", "min_mclk", kLowClock},
    HarmfulSetting{"RADV_DEBUG", "syncshaders", kWaits},
    HarmfulSetting{"RADV_DEBUG", "hang", kWaits},
    HarmfulSetting{"RADV_DEBUG", "nocache", kRecompiles},
    HarmfulSetting{"RADV_DEBUG", "nocompute", "work must share the desktop's queue"},
    HarmfulSetting{"RADV_DEBUG", "llvm", "another compiler is used, with which the matrix units are not offered"},
    HarmfulSetting{"VK_INSTANCE_LAYERS", "validation", kValidates},
    HarmfulSetting{"VK_LOADER_LAYERS_ENABLE", "validation", kValidates},
};

}  // namespace

Finding small_bar_finding(Message what) {
  return {"resizable-bar", std::move(what),
          "little: weights go through a staging buffer, but each step's inputs may have to cross PCIe",
          "turn on Above 4G Decoding and Resizable BAR in the firmware's setup"};
}

Findings examine_offer(std::span<const DeviceInfo> vulkan_devices, const fs::path& root) {
  const auto is_gpu = [](const DeviceInfo& device) { return device.kind != DeviceKind::SoftwareGpu; };
  if (std::ranges::any_of(vulkan_devices, is_gpu) || Amdgpu::drives_any(root)) return {};
  return {{"no-gpu",
           vulkan_devices.empty() ? "no GPU with a Vulkan 1.3 driver was found, so models run on the CPU"
                                  : "no GPU was found, only a software Vulkan driver, so models run on the CPU",
           "most of the speed",
           describe_wddm_machine() ? "if this machine has a GPU, install its maker's driver (for a Radeon, Adrenalin); "
                                     "the one from Windows Update may lack Vulkan"
                                   : "if this machine has a GPU, install its firmware and its Vulkan driver (for a "
                                     "Radeon, Mesa's) and join the "
                                     "'render' group; give a container /dev/dri"}};
}

Findings examine_card(const CardQuery& query) {
  if (query.kind == DeviceKind::Cpu || query.kind == DeviceKind::SoftwareGpu) {
    if (!Amdgpu::drives_any(query.root)) return {};
    return {{"unused-gpu", "this machine has an AMD GPU, but the work would go to the CPU", "most of the speed",
             Message::format("unless {} asked for that, install Mesa's Vulkan drivers and join the 'render' group; "
                             "give a container /dev/dri",
                             Setting::Device)}};
  }
  const Amdgpu gpu(query.pci_address, query.root);
  if (!gpu.exists()) return {};
  const fs::path& card = gpu.folder();
  const Peaks peaks(card, query.load);

  Findings findings;
  examine_power_level(card, findings);
  examine_clocks(peaks.shader, peaks.memory, findings);
  if (query.kind == DeviceKind::IntegratedGpu) {
    examine_gtt(query.root, gpu, findings);
    return findings;
  }
  examine_link(card, peaks.link, findings);
  examine_bar(card, findings);
  examine_ecc(card, findings);
  examine_eviction(query.root, gpu, findings);
  examine_suspension(gpu, findings);
  return findings;
}

Findings examine_driver(const DeviceInfo& device, const fs::path& root) {
  const Amdgpu gpu(device.pci_address, root);
  if (!gpu.exists()) return {};
  if (device.lesser_driver) {
    return {{"amdvlk", "the Vulkan driver is AMD's own (AMDVLK), and not Mesa's RADV",
             "it offers kernels half the shared memory, so prefill is slower",
             "install Mesa's Vulkan drivers, and remove AMDVLK or set AMD_VULKAN_ICD=RADV"}};
  }
  if (device.has_matrix_units || gpu.generation() < kFirstGenerationWithMatrices) return {};
  return {{"no-matrix-units", "this GPU has matrix units, but its Vulkan driver does not offer them",
           "prefill may be several times slower",
           "install a newer Mesa, such as 26.1; Debian 13 has it in trixie-backports"}};
}

Findings examine_environment(const std::function<std::optional<std::string>(const char*)>& variable) {
  Findings findings;
  for (const HarmfulSetting& setting : kHarmfulSettings) {
    if (variable(setting.variable).value_or("").find(setting.word) == std::string::npos) continue;
    findings.push_back({"environment", format_text("{} holds '{}'", setting.variable, setting.word), setting.cost,
                        format_text("unset {}", setting.variable)});
  }
  return findings;
}

}  // namespace ridge
