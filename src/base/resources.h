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

// The RAM of the machine, or of the control group if that has less.
uint64_t total_memory(const std::filesystem::path& root = "/");

// The part of available_memory that a GPU can take. Its pages can be neither moved nor swapped out.
uint64_t lockable_memory(const std::filesystem::path& root = "/");

// The RAM that an integrated GPU should leave to the system: an eighth, and at least 4 GiB, or a third on a small
// machine.
uint64_t reserved_memory(const std::filesystem::path& root = "/");

// The memory that a GPU can take, less that reserve.
uint64_t spare_memory(const std::filesystem::path& root = "/");

// Hands the system what the heap holds but no longer uses.
void return_free_memory();

std::string processor_name(const std::filesystem::path& root = "/");

}  // namespace ridge
