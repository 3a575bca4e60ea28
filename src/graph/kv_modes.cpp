#include "graph/kv_modes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/setting.h"

namespace ridge {
namespace {

constexpr std::array kModes{
    KvModeInfo{KvMode::F16, "f16", 16},
    KvModeInfo{KvMode::Q8, "q8", 8},
    KvModeInfo{KvMode::Asym4, "asym4", 4, 0.5625F, 1.921875F},
    KvModeInfo{KvMode::Asym3, "asym3", 3, 0.40625F, 1.875F},
    KvModeInfo{KvMode::Asym2, "asym2", 2, 0.21875F, 1.796875F},
};

bool is_sparse(const Op& op) { return std::holds_alternative<SparseAttention>(op); }

}  // namespace

float KvModeInfo::level(uint32_t code) const {
  const float x = static_cast<float>(2 * code + 1) / static_cast<float>(1U << key_bits) - 1;
  return x * (1 + bend * x * x);
}

uint32_t KvModeInfo::key_bytes(uint32_t head_size) const {
  return has_levels() ? head_size * key_bits / 8 + sizeof(float) : value_bytes(head_size);
}

uint32_t KvModeInfo::value_bytes(uint32_t head_size) const {
  return mode == KvMode::F16 ? head_size * sizeof(uint16_t) : head_size + head_size / kScaleRun * sizeof(uint16_t);
}

std::span<const KvModeInfo> kv_modes() { return kModes; }

const KvModeInfo& info(KvMode mode) { return kModes[static_cast<size_t>(mode)]; }

uint32_t rotation_run(uint32_t head_size) { return 1U << std::countr_zero(head_size); }

std::vector<float> rotation_factors(uint32_t head_size) {
  const float size = 1 / std::sqrt(static_cast<float>(rotation_run(head_size)));
  std::vector<float> factors(head_size);
  uint32_t state = 42;
  for (float& factor : factors) {
    state = state * 1103515245 + 12345;
    factor = (state >> 16 & 1) != 0 ? size : -size;
  }
  return factors;
}

bool allows_kv_mode(const Plan& plan, KvMode mode) {
  return mode == KvMode::F16 || std::ranges::all_of(plan.ops, [&](const Op& op) {
           const Attention* attention = attention_of(op);
           return attention == nullptr ||
                  (attention->head_size % kScaleRun == 0 && !(is_sparse(op) && info(mode).has_levels()));
         });
}

Plan with_kv_mode(Plan plan, KvMode mode) {
  if (info(mode).has_levels() && std::ranges::any_of(plan.ops, is_sparse)) {
    throw InputError("{0} {1} does not work with this model's sparse attention; use {0} q8 or {0} f16", Setting::KvMode,
                     info(mode).name);
  }
  if (!allows_kv_mode(plan, mode)) {
    throw InputError("{0} {1} needs heads whose size is a multiple of {2}, unlike this model's; use {0} f16",
                     Setting::KvMode, info(mode).name, kScaleRun);
  }
  for (Op& op : plan.ops) {
    if (Attention* attention = attention_of(op)) attention->kv_mode = mode;
  }
  return plan;
}

Plan with_resident_kv(Plan plan, uint32_t tokens) {
  if (std::ranges::none_of(plan.ops, is_sparse)) {
    throw InputError(
        "{} needs sparse attention, and this model reads its whole cache for every token; leave it out, or "
        "shrink the cache with {}",
        Setting::ResidentKv, Setting::KvMode);
  }
  for (Op& op : plan.ops) {
    if (auto* sparse = std::get_if<SparseAttention>(&op)) sparse->resident_tokens = tokens;
  }
  return plan;
}

KvMode kv_mode_of(const Plan& plan) {
  for (const Op& op : plan.ops) {
    if (const Attention* attention = attention_of(op)) return attention->kv_mode;
  }
  return KvMode::F16;
}

}  // namespace ridge
