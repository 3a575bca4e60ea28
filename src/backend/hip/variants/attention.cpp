// The kernels and variants of attention and of sparse attention, and their defaults.

#include "backend/gpu/params/attention.h"

#include "backend/gpu/params/sparse.h"
#include "backend/hip/variants/kernel_table.h"
#include "backend/hip/variants/library.h"

namespace ridge::hip {
namespace {

namespace params = gpu::params;

constexpr uint32_t kFlashThreads = 256;
constexpr uint32_t kSparseThreads = 128;
constexpr uint32_t kShortRows = 32;
constexpr uint32_t kTallRows = gpu::kMostQueryRows;

// The head of the form in flash.hip. Vision towers have heads of 72 and 80, which padding would nearly double.
std::optional<uint32_t> flash_head(uint32_t rows, uint32_t head_size, bool coded) {
  const uint32_t padded = round_up(head_size, 64);
  if (rows == kShortRows) return padded;
  if (padded == 192 || padded > gpu::kLargestSlab) return {};
  return round_up(head_size, 16) == 80 && !coded ? 80 : padded;
}

KernelEntry flash_kernel(std::string_view shader, bool coded) {
  const auto form = [coded](const params::Flash::Constants& flash, uint32_t /*threads*/) -> std::optional<std::string> {
    const std::optional<uint32_t> head = flash_head(flash.rows, flash.heads.head_size, coded);
    if (!head) return {};
    return std::to_string(flash.rows) + "x" + std::to_string(*head);
  };
  return kernel<params::Flash>(shader, "flash", form);
}

std::string sparse_form(const params::SparseFlash::Constants& flash, uint32_t /*threads*/) {
  return (flash.layer.coded ? "coded_" : "") + std::to_string(round_up(flash.layer.head_size, 64));
}

}  // namespace

std::vector<KernelEntry> attention_kernels() {
  return {
      kernel<params::AttentionInput>("attention_input", "attention_input"),
      kernel<params::AttentionInput>("attention_input_coded", "attention_input"),
      kernel<params::CopyRing>("copy_ring", "attention_input"),
      flash_kernel("flash", false),
      flash_kernel("flash_coded", true),
      kernel<params::AttentionOutput>("attention_output", "attention_output"),
      kernel<params::SparseInput>("sparse_input", "sparse_input"),
      kernel<params::SparseCopy>("sparse_copy", "sparse_input"),
      kernel<params::SparseFetch>("sparse_fetch", "sparse_input"),
      kernel<params::SparseScore>("sparse_score", "sparse_select"),
      kernel<params::SparseSelect>("sparse_select", "sparse_select"),
      kernel<params::SparseFlash>("sparse_flash", "sparse_flash", sparse_form),
      kernel<params::SparseOutput>("sparse_output", "sparse_flash"),
  };
}

// A chip's kernels use its matrix units if it has any.
std::vector<gpu::AttentionVariant> ModuleLibrary::attention_variants(const gpu::Features& features,
                                                                     const Attention& op) const {
  const bool coded = op.kv_mode != KvMode::F16;
  std::vector<gpu::AttentionVariant> offered;
  const auto offer = [&](const char* name, uint32_t rows) {
    if (!flash_head(rows, op.head_size, coded)) return;
    offered.push_back({.shader = coded ? "flash_coded" : "flash", .rows = rows, .threads = kFlashThreads});
    offered.back().info.name = name;
  };
  offer(features.f16_matrix ? "direct_128" : "dot2_128", kTallRows);
  offer(features.f16_matrix ? "flash_32x4" : "dot2_32", kShortRows);
  return offered;
}

// A token has a row of queries for each head of a group.
std::vector<gpu::Preference> ModuleLibrary::attention_defaults(const Attention& op) const {
  return {{.most_rows = std::max(kShortRows / (op.heads / op.kv_heads), 1U), .names = {"flash_32x4", "dot2_32"}},
          {.most_rows = UINT32_MAX, .names = {"direct_128", "dot2_128", "flash_32x4", "dot2_32"}}};
}

std::vector<gpu::SparseVariant> ModuleLibrary::sparse_variants(const gpu::Features& features) const {
  gpu::SparseVariant variant{.shader = "sparse_flash", .threads = kSparseThreads};
  variant.info.name = features.f16_matrix ? "flash_16x4" : "dot2_16";
  return {variant};
}

std::vector<gpu::Preference> ModuleLibrary::sparse_defaults() const {
  return {{.most_rows = UINT32_MAX, .names = {"flash_16x4", "dot2_16"}}};
}

}  // namespace ridge::hip
