#pragma once

// The folder that stands for the emulated machine. Programs that are given the same one share its GPU.
//
// machine.py fills it with what /sys and /proc would hold. It also has `other_vram`, the bytes of VRAM that some other
// program holds, and in `clients/` each process's fdinfo, named after the process and its descriptor.

#include <cstdint>
#include <filesystem>
#include <string>

namespace emulator {

inline constexpr std::string_view kPciAddress = "0000:04:00.0";

const std::filesystem::path& machine_folder();
// The GPU's folder in sysfs.
const std::filesystem::path& device_folder();

// These give nothing, or 0, for a file that is missing.
std::string read_text(const std::filesystem::path& file);
uint64_t read_number(const std::filesystem::path& file);
// The number after the key, in a text such as fdinfo's or meminfo's, which count in KiB.
uint64_t bytes_after(std::string_view key, const std::string& text);

// Readers see the old text or the new.
void replace_text(const std::filesystem::path& file, const std::string& text);

}  // namespace emulator
