// The kernels and variants of the delta rule, and their defaults.

#include "backend/gpu/params/delta.h"
#include "backend/hip/variants/kernel_table.h"
#include "backend/hip/variants/library.h"
#include "base/arithmetic.h"

namespace ridge::hip {
namespace {

namespace params = gpu::params;

struct Row {
  std::string_view name;
  bool chunked = false;
  uint32_t columns = 0;
  bool in_pairs = false;
};

constexpr Row kTable[]{
    {.name = "recurrent", .columns = 32},
    {.name = "recurrent_pairs", .columns = 32, .in_pairs = true},
    {.name = "chunked_64", .chunked = true, .columns = 64},
};

std::string recurrent_form(const params::DeltaRecurrent::Constants& constants, uint32_t threads) {
  if (constants.columns == round_up(constants.layer.value_size, 32)) return constants.tokens == 1 ? "token" : "whole";
  return threads == constants.columns * 4 ? "pairs" : "divided";
}

// The same code also verifies and keeps drafts, which it tells by the buffers that are bound.
KernelEntry recurrent_as(std::string_view shader) {
  KernelEntry entry = kernel<params::DeltaRecurrent>("delta_recurrent", "delta_recurrent", recurrent_form);
  entry.shader = shader;
  return entry;
}

}  // namespace

std::vector<KernelEntry> delta_kernels() {
  const auto padded_keys = [](const auto& constants, uint32_t /*threads*/) {
    return std::to_string(round_up(constants.layer.key_size, 64));
  };
  return {
      recurrent_as("delta_recurrent"),
      recurrent_as("delta_verify"),
      recurrent_as("delta_keep"),
      kernel<params::DeltaFinish>("delta_finish", "delta_recurrent"),
      kernel<params::DeltaPrepare>("delta_prepare", "delta_chunks", padded_keys),
      kernel<params::DeltaScan>("delta_scan", "delta_chunks", padded_keys),
      kernel<params::DeltaOutput>("delta_output", "delta_chunks"),
  };
}

std::vector<gpu::DeltaVariant> ModuleLibrary::delta_variants(const gpu::Features& features) const {
  std::vector<gpu::DeltaVariant> offered;
  for (const Row& row : kTable) {
    if (row.chunked && !features.f16_matrix) continue;
    gpu::DeltaVariant variant{.chunked = row.chunked, .columns = row.columns, .in_pairs = row.in_pairs};
    variant.info.name = row.name;
    variant.subgroup = kWaveLanes;
    offered.push_back(std::move(variant));
  }
  return offered;
}

std::vector<gpu::Preference> ModuleLibrary::delta_defaults() const {
  return {{.most_rows = 64, .names = {"recurrent"}},
          {.most_rows = UINT32_MAX, .names = {"chunked_64", "recurrent_pairs"}}};
}

}  // namespace ridge::hip
