#pragma once

// What amdgpu, the kernel's driver for Radeons, says about a GPU. For any other GPU every figure is 0.

#include <cstdint>
#include <filesystem>
#include <string>

namespace ridge {

// Up to this much outside VRAM is harmless: it may be only the unused parts of an allocator's blocks.
inline constexpr uint64_t kHarmlessDisplacement = uint64_t{64} << 20;

class Amdgpu {
 public:
  // `root` is where /proc and /sys are found.
  explicit Amdgpu(std::string pci_address, std::filesystem::path root = "/");

  static bool drives_any(const std::filesystem::path& root);

  bool exists() const { return vram_bytes() > 0; }
  const std::filesystem::path& folder() const { return folder_; }

  // 10 for RDNA2, 11 for RDNA3 and 12 for RDNA4.
  uint64_t generation() const;

  // An integrated GPU's VRAM is the part of RAM that the firmware has set aside for it.
  uint64_t vram_bytes() const;
  uint64_t unused_vram() const;

  // GTT is the RAM that the driver offers the GPU. The kernel swaps out what passes its own limit, which may be lower.
  uint64_t gtt_bytes() const;
  uint64_t usable_gtt() const;
  std::string raising_gtt() const;  // advice on how to enlarge the GTT

  // A card without a monitor powers down after five idle seconds, and its VRAM is first moved to RAM.
  bool may_suspend() const;
  bool has_suspended() const;

  // How much of what a process put in VRAM is not there now. `process` is a name in /proc.
  uint64_t displaced_bytes(const std::filesystem::path& process = "self") const;

 private:
  std::string pci_address_;
  std::filesystem::path root_;
  std::filesystem::path folder_;
};

}  // namespace ridge
