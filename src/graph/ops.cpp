#include "graph/ops.h"

#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "base/text_format.h"
#include "graph/batch.h"
#include "graph/kv_modes.h"

namespace ridge {

uint32_t Project::part_offset(size_t part) const {
  uint32_t offset = 0;
  for (size_t i = 0; i < part; ++i) offset += round_up(parts[i].weight.rows, kColumnAlignment);
  return offset;
}

float QueryGrowth::at(uint32_t position) const {
  const uint32_t periods = position / period;
  return 1 + rate * std::log1p(static_cast<float>(periods));
}

Slice Attention::gates() const { return gate.value_or(Slice{query.buffer, query.offset + head_size, query.width}); }

uint32_t Attention::ring_pages() const { return has_ring() ? ceil_div(window, kPageTokens) + 1 : 0; }

bool Attention::ring_has_room(uint32_t rows) const {
  static_assert(kMaxVerifiedRows <= kPageTokens);
  return !has_ring() || rows <= kPageTokens;
}

std::string_view op_name(const Op& op) {
  constexpr std::array<std::string_view, std::variant_size_v<Op>> kNames{
      "embed", "project",   "attention",  "delta",    "experts",        "gather",    "pick",   "join",  "score",
      "add",   "spread",    "silu",       "blend",    "ngrams",         "ngram_mix", "sparse", "tap",   "convolve",
      "link",  "positions", "layer_norm", "activate", "full_attention", "mean",      "turn",   "clamp", "merge"};
  return kNames[op.index()];
}

const Attention* attention_of(const Op& op) {
  const auto* sparse = std::get_if<SparseAttention>(&op);
  return sparse != nullptr ? &sparse->attention : std::get_if<Attention>(&op);
}

Attention* attention_of(Op& op) {
  auto* sparse = std::get_if<SparseAttention>(&op);
  return sparse != nullptr ? &sparse->attention : std::get_if<Attention>(&op);
}

uint32_t NgramMix::ring_tokens() const { return (taps - 1) * dilation + kMaxVerifiedRows; }

std::string op_shape(const Op& op) {
  if (const Attention* attention = attention_of(op)) {
    std::string heads =
        format_text("{} heads of {} on {}", attention->heads, attention->head_size, attention->kv_heads);
    if (attention->window > 0) heads += format_text(", window of {}", attention->window);
    if (!attention->causal) heads += ", both ways";
    return attention->kv_mode == KvMode::F16 ? heads : format_text("{}, {}", heads, info(attention->kv_mode).name);
  }
  if (const auto* full = std::get_if<FullAttention>(&op))
    return format_text("{} heads of {}", full->heads, full->head_size);
  if (const auto* delta = std::get_if<DeltaNet>(&op)) {
    return format_text("{} heads of {} x {} on {}", delta->value_heads, delta->key_size, delta->value_size,
                       delta->key_heads);
  }
  if (const auto* mixture = std::get_if<Mixture>(&op)) {
    const auto types = [](const Expert& expert) {
      return format_text("{} {} {}", info(expert.gate.type).name, info(expert.up.type).name,
                         info(expert.down.type).name);
    };
    return format_text(
        "{} of {}, {} -> {} {}{}", mixture->chosen, mixture->routed(), mixture->input.width, mixture->hidden(),
        types(mixture->experts.front()),
        mixture->shared > 0 ? format_text(" + {} {}", mixture->shared, types(mixture->experts.back())) : "");
  }
  const auto* project = std::get_if<Project>(&op);
  if (project == nullptr) return {};
  std::string text = format_text("{} ->", project->input.width);
  for (const Project::Part& part : project->parts) {
    const std::string_view separator = &part == project->parts.data() ? "" : " +";
    text += format_text("{} {} {}", separator, part.weight.rows, info(part.weight.type).name);
  }
  if (project->epilogue == Epilogue::Add) text += ", added";
  if (is_gated(project->epilogue)) text += ", gated";
  return text;
}

WeightWork weight_work(const Op& op, uint32_t rows) {
  WeightWork work;
  const auto add = [&](const Matrix& matrix, double read, double used) {
    work.bytes += read * matrix.bytes();
    work.operations += 2 * used * rows * matrix.rows * matrix.columns;
  };
  if (const auto* project = std::get_if<Project>(&op)) {
    for (const Project::Part& part : project->parts) add(part.weight, 1, 1);
  } else if (const auto* mixture = std::get_if<Mixture>(&op)) {
    const double routed = mixture->routed();
    const double met = routed * (1 - std::pow(1 - mixture->chosen / routed, rows));
    for (const auto matrix : {&Expert::gate, &Expert::up, &Expert::down}) {
      add(mixture->experts.front().*matrix, met, mixture->chosen);
      add(mixture->experts.back().*matrix, mixture->shared, mixture->shared);
    }
  }
  return work;
}

StateSize state_size(const Op& op) {
  if (const auto* attention = std::get_if<Attention>(&op)) {
    const KvModeInfo& mode = info(attention->kv_mode);
    const uint64_t head_bytes = mode.key_bytes(attention->head_size) + mode.value_bytes(attention->head_size);
    const uint64_t bytes = attention->lender ? 0 : attention->kv_heads * head_bytes;
    if (!attention->has_ring()) return {.paged_bytes_per_token = bytes};
    return {.recurrent_bytes_per_slot = bytes * attention->ring_pages() * kPageTokens};
  }
  if (const auto* delta = std::get_if<DeltaNet>(&op)) {
    const uint64_t matrices = uint64_t{delta->value_heads} * delta->key_size * delta->value_size;
    const uint64_t history = uint64_t{delta->taps - 1} * delta->mixed.width;
    return {.recurrent_bytes_per_slot = (matrices + history) * sizeof(float)};
  }
  if (const auto* sparse = std::get_if<SparseAttention>(&op)) {
    const uint64_t size = sparse->index_key.width;
    return {state_size(sparse->attention).paged_bytes_per_token + size * sizeof(uint16_t) / kIndexBlock,
            kIndexRingTokens * size * sizeof(float)};
  }
  if (const auto* mix = std::get_if<NgramMix>(&op))
    return {.recurrent_bytes_per_slot = uint64_t{mix->ring_tokens()} * mix->ring_floats() * sizeof(float)};
  if (const auto* join = std::get_if<Join>(&op))
    return {.recurrent_bytes_per_slot = join->stream.width * sizeof(float)};
  return {};
}

bool waits_for_keep(const Op& op) { return std::holds_alternative<DeltaNet>(op) || std::holds_alternative<Join>(op); }

}  // namespace ridge
