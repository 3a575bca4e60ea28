#pragma once

// The values of flags, read strictly. Each function throws an InputError that names the flag and what it takes.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/settings.h"

namespace ridge {

struct FlagValue {
  std::string_view flag;
  std::string_view text;

  [[noreturn]] void refuse(std::string_view wanted) const;
};

uint64_t parse_whole(FlagValue value, uint64_t lowest, uint64_t highest);
float parse_real(FlagValue value, float lowest, float highest);
std::string parse_path(FlagValue value);
std::string parse_either(FlagValue value, std::string_view first, std::string_view second);

// "512,2048"
std::vector<uint32_t> parse_lengths(FlagValue value);

// "12G", "1.5GiB", "800M": in powers of 1024.
uint64_t parse_bytes(FlagValue value);
std::vector<uint64_t> parse_sizes(FlagValue value);  // "12G,8G"

// "auto", "cpu", "vulkan", "hip", or "vulkan:0,hip:1" with one number or more.
std::vector<DeviceChoice> parse_devices(FlagValue value);

// "off", "auto" or a number of drafts; and several of them, separated by commas.
Speculation parse_speculation(FlagValue value);
std::vector<Speculation> parse_speculations(FlagValue value);

DraftVocabulary parse_draft_vocabulary(FlagValue value);
Precision parse_precision(FlagValue value);
KvMode parse_kv_mode(FlagValue value);
WeightType parse_weight_type(FlagValue value);

}  // namespace ridge
