#pragma once

// What the machine offers this process.

#include <cstdint>
#include <filesystem>
#include <string>

namespace ridge {

// `root` is where /proc and /sys are found.

// Physical cores that the affinity mask allows, capped by the control group's quota.
unsigned usable_cores(const std::filesystem::path& root = "/");

// Bytes that can be taken without swapping, capped by the control group's limit.
uint64_t available_memory(const std::filesystem::path& root = "/");

// What is free of the memory that the firmware has set aside for the GPU at this PCI address; 0 if there is none.
uint64_t unused_carve_out(const std::string& pci_address, const std::filesystem::path& root = "/");

// What the driver has moved out of the GPU's own memory, of all that this process put there.
uint64_t evicted_gpu_memory(const std::filesystem::path& root = "/");

std::string processor_name(const std::filesystem::path& root = "/");

}  // namespace ridge
