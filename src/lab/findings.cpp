#include "lab/findings.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/split.h"
#include "base/text_file.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCards = "sys/bus/pci/drivers/amdgpu";
constexpr int kClockReadings = 5;
constexpr uint64_t kNotableEviction = uint64_t{64} << 20;

// Empty if the file is absent or unreadable, as many are on other kernels and cards.
std::string read(const fs::path& path) {
  try {
    std::string text = read_text_file(path);
    return text.erase(text.find_last_not_of(" \n") + 1);
  } catch (const InputError&) {
    return {};
  }
}

// What follows the key at the start of a line.
std::string value_of(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key))
      return std::string(line.substr(std::min(line.find_first_not_of(" \t", key.size()), line.size())));
  }
  return {};
}

// The number that the text starts with, decimal or 0x..., or 0.
double number(const std::string& text) { return std::strtod(text.c_str(), nullptr); }

// Processes come and go while /proc is listed.
std::vector<fs::path> entries(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> paths;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  return paths;
}

bool is_card(const fs::path& path) { return !read(path / "mem_info_vram_total").empty(); }

bool has_card(const fs::path& root) { return std::ranges::any_of(entries(root / kCards), is_card); }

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

void examine_clocks(const fs::path& card, const std::function<void()>& load, Findings& findings) {
  Clock shader;
  Clock memory;
  for (int reading = 0; reading < kClockReadings; ++reading) {
    load();
    shader.read_from(card / "pp_dpm_sclk");
    memory.read_from(card / "pp_dpm_mclk");
  }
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
  findings.push_back({"resizable-bar",
                      format_text("the CPU can reach only {} of {} of VRAM", format_bytes(visible), format_bytes(all)),
                      "little: weights go through a staging buffer, but each step's inputs may have to cross the bus",
                      "turn on Above 4G Decoding and Resizable BAR in the firmware's setup"});
}

// A Radeon sits behind a switch on its own board and always reports a full link to it, so every bridge above counts.
void examine_link(const fs::path& card, Findings& findings) {
  const auto link = [](const fs::path& device, const std::string& which) {
    return std::pair(number(read(device / (which + "_link_speed"))), number(read(device / (which + "_link_width"))));
  };
  const auto capacity = [](std::pair<double, double> speed_and_width) {
    return speed_and_width.first * speed_and_width.second;
  };
  const auto best = link(card, "max");
  auto narrowest = best;
  std::error_code ignored;
  for (fs::path device = fs::canonical(card, ignored); device.has_relative_path(); device = device.parent_path()) {
    const auto present = link(device, "current");
    if (capacity(present) > 0 && capacity(present) < capacity(narrowest)) narrowest = present;
  }
  if (2 * capacity(narrowest) >= capacity(best)) return;
  findings.push_back({"pcie-link",
                      format_text("the PCIe link runs at {} GT/s x{}, and the card can do {} GT/s x{}", narrowest.first,
                                  narrowest.second, best.first, best.second),
                      format_text("loading weights and saved state takes up to {:.0f} times as long",
                                  capacity(best) / capacity(narrowest)),
                      "move the card to a slot that is wired to the CPU with 16 lanes, and check any riser"});
}

void examine_ecc(const fs::path& card, Findings& findings) {
  constexpr uint64_t kMemoryController = 1;
  const auto features = static_cast<uint64_t>(number(value_of(read(card / "ras" / "features"), "feature mask:")));
  if ((features & kMemoryController) == 0) return;
  findings.push_back({"ecc", "error correction is on for the card's memory",
                      "some VRAM, and by others' reports about 9% of decode speed on RDNA4",
                      "if you can do without it, boot with amdgpu.ras_enable=0"});
}

void examine_gtt(const fs::path& root, const fs::path& card, Findings& findings) {
  const double gtt = number(read(card / "mem_info_gtt_total"));
  const double memory = 1024 * number(value_of(read(root / "proc" / "meminfo"), "MemTotal:"));
  if (gtt == 0 || gtt >= 0.7 * memory) return;
  findings.push_back(
      {"gtt-size", format_text("the GPU may use only {} of the {} of RAM", format_bytes(gtt), format_bytes(memory)),
       "a model or a context that would fit the RAM is refused",
       format_text("boot with ttm.pages_limit={:.0f}, and without amdgpu.gttsize", 0.85 * memory / 4096)});
}

void examine_eviction(const CardQuery& query, Findings& findings) {
  std::map<std::string, uint64_t> clients;  // several descriptors can share one
  for (const fs::path& process : entries(query.root / "proc")) {
    if (read(process / "comm") != "ridge") continue;
    for (const fs::path& descriptor : entries(process / "fdinfo")) {
      const std::string info = read(descriptor);
      if (value_of(info, "drm-pdev:") != query.pci_address) continue;
      clients[value_of(info, "drm-client-id:")] = 1024 * number(value_of(info, "amd-evicted-vram:"));
    }
  }
  uint64_t evicted = 0;
  for (const auto& [client, bytes] : clients) evicted += bytes;
  if (evicted < kNotableEviction) return;
  findings.push_back({"evicted",
                      format_text("the driver has moved {} of a running Ridge out of VRAM", format_bytes(evicted)),
                      "those bytes cross the bus for every token, at a tenth of VRAM's speed or less",
                      "close other programs that use the card, or lower --vram; then restart Ridge"});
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

Findings examine_offer(std::span<const DeviceInfo> vulkan_devices, const fs::path& root) {
  const auto is_gpu = [](const DeviceInfo& device) { return device.kind != DeviceKind::SoftwareGpu; };
  if (std::ranges::any_of(vulkan_devices, is_gpu) || has_card(root)) return {};
  return {{"no-gpu",
           vulkan_devices.empty() ? "no GPU with a Vulkan 1.3 driver was found, so models run on the CPU"
                                  : "no GPU was found, only a software Vulkan driver, so models run on the CPU",
           "most of the speed",
           "if this machine has a GPU, install its firmware and its Vulkan driver (for a Radeon, Mesa's) and join the "
           "'render' group; give a container /dev/dri"}};
}

Findings examine_card(const CardQuery& query) {
  if (query.kind == DeviceKind::Cpu || query.kind == DeviceKind::SoftwareGpu) {
    if (!has_card(query.root)) return {};
    return {{"unused-gpu", "this machine has an AMD GPU, but the work would go to the CPU", "most of the speed",
             "unless --device asked for that, install Mesa's Vulkan drivers and join the 'render' group; "
             "give a container /dev/dri"}};
  }
  const fs::path card = query.root / kCards / query.pci_address;
  if (!is_card(card)) return {};

  Findings findings;
  examine_power_level(card, findings);
  examine_clocks(card, query.load, findings);
  if (query.kind == DeviceKind::IntegratedGpu) {
    examine_gtt(query.root, card, findings);
    return findings;
  }
  examine_link(card, findings);
  examine_bar(card, findings);
  examine_ecc(card, findings);
  examine_eviction(query, findings);
  return findings;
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
