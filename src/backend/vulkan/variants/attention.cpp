// The variants of attention and of sparse attention, and their defaults.

#include "backend/gpu/params/attention.h"

#include <optional>

#include "backend/gpu/params/sparse.h"
#include "backend/vulkan/variants/library.h"

namespace ridge::vulkan {
namespace {

constexpr uint32_t kMostThreads = 256;

struct Form {
  std::string_view shader;
  std::string_view coded_shader;  // for a quantised cache
  bool needs_matrices = false;
  bool needs_layout = false;
  bool needs_dot2 = false;
};

constexpr Form kDirect{
    .shader = "flash_direct", .coded_shader = "flash_direct_coded", .needs_matrices = true, .needs_layout = true};
constexpr Form kMatrix{.shader = "flash_matrix", .coded_shader = "flash_matrix_coded", .needs_matrices = true};
constexpr Form kDot2{.shader = "flash_dot2", .coded_shader = "flash_dot2_coded", .needs_dot2 = true};
constexpr Form kPlain{.shader = "flash_plain", .coded_shader = "flash_plain_coded"};

struct Row {
  std::string_view name;
  Form form;
  uint32_t rows = 0;  // for 16x16 instructions
  uint32_t parts = 1;
  uint32_t fewest_slabs = 1;
};

constexpr Row kTable[]{
    {.name = "direct_128", .form = kDirect, .rows = 128},
    {.name = "direct_64", .form = kDirect, .rows = 64},
    {.name = "flash_32x2", .form = kMatrix, .rows = 32, .parts = 2},
    {.name = "flash_32x4", .form = kMatrix, .rows = 32, .parts = 4, .fewest_slabs = 2},
    {.name = "flash_16x4", .form = kMatrix, .rows = 16, .parts = 4},
    {.name = "dot2_16", .form = kDot2, .rows = 16},
    {.name = "plain_16", .form = kPlain, .rows = 16},
};

bool fits(const gpu::AttentionVariant& variant, const Attention& op, const gpu::Features& features) {
  const gpu::PipelineKey pipeline =
      gpu::pipeline_of<gpu::params::Flash>({.shader = variant.shader, .threads = variant.threads},
                                           {.heads = {.head_size = op.head_size},
                                            .rows = variant.rows,
                                            .parts = variant.parts,
                                            .compact = variant.compact,
                                            .layout = features.layouts.f16.value_or(gpu::MatrixLayout()).constants()});
  return kShaderLibrary.fits_shared_memory(features, pipeline);
}

std::optional<gpu::AttentionVariant> fitted(const Row& row, const Attention& op, const gpu::Features& features) {
  const Form& form = row.form;
  if (gpu::slabs(op) < row.fewest_slabs) return {};
  if ((form.needs_layout && !features.layouts.f16) || (form.needs_dot2 && !features.f16_dot2)) return {};
  // A subgroup's registers hold no more than a slab.
  if (form.needs_matrices && (!features.f16_matrix || row.parts < gpu::slabs(op))) return {};

  gpu::AttentionVariant variant{
      .shader = op.kv_mode == KvMode::F16 ? form.shader : form.coded_shader,
      .rows = form.needs_matrices ? row.rows * features.f16_matrix.size / 16 : row.rows,
      .parts = row.parts,
      .threads = form.needs_matrices ? row.rows / 16 * row.parts * features.subgroup : row.rows * gpu::kMostRowLanes};
  variant.info.name = row.name;
  const uint32_t row_lanes = variant.threads / variant.rows;
  if (row_lanes < 1 || row_lanes > gpu::kMostRowLanes || variant.threads > kMostThreads) return {};
  if (fits(variant, op, features)) return variant;
  variant.compact = form.needs_matrices;
  if (fits(variant, op, features)) return variant;
  return {};
}

}  // namespace

std::vector<gpu::AttentionVariant> ShaderLibrary::attention_variants(const gpu::Features& features,
                                                                     const Attention& op) const {
  return for_each_subgroup_size(features, [&](const gpu::Features& sized) {
    std::vector<gpu::AttentionVariant> offered;
    for (const Row& row : kTable) {
      if (auto variant = fitted(row, op, sized)) offered.push_back(std::move(*variant));
    }
    return offered;
  });
}

// A token has a row of queries for each head of a group.
std::vector<gpu::Preference> ShaderLibrary::attention_defaults(const Attention& op) const {
  const uint32_t few = std::max(32 / (op.heads / op.kv_heads), 1U);
  if (gpu::slabs(op) > 1) {
    return {{.most_rows = few, .names = {"flash_16x4", "dot2_16", "plain_16"}},
            {.most_rows = UINT32_MAX, .names = {"flash_32x4", "flash_16x4", "dot2_16", "plain_16"}}};
  }
  return {{.most_rows = few, .names = {"flash_32x2", "flash_16x4", "dot2_16", "plain_16"}},
          {.most_rows = UINT32_MAX, .names = {"direct_128", "flash_32x2", "dot2_16", "plain_16"}}};
}

std::vector<gpu::SparseVariant> ShaderLibrary::sparse_variants(const gpu::Features& features) const {
  using gpu::params::kSparseRows;
  constexpr uint32_t kParts = 4;
  constexpr uint32_t kRowThreads = kSparseRows * gpu::kMostRowLanes;
  std::vector<gpu::SparseVariant> offered;
  const auto offer = [&](const char* name, const gpu::SparseVariant& variant) {
    offered.emplace_back(variant).info.name = name;
  };
  const uint32_t threads =
      features.f16_matrix ? kSparseRows / features.f16_matrix.size * kParts * features.subgroup : 0;
  if (threads > 0 && threads <= kRowThreads)
    offer("flash_16x4", {.shader = "sparse_flash_matrix", .parts = kParts, .threads = threads});
  offer("plain_16", {.shader = "sparse_flash_plain", .threads = kRowThreads});
  return offered;
}

std::vector<gpu::Preference> ShaderLibrary::sparse_defaults() const {
  return {{.most_rows = UINT32_MAX, .names = {"flash_16x4", "plain_16"}}};
}

}  // namespace ridge::vulkan
