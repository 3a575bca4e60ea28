#include "model/ngram_table.h"

#include "base/error.h"

namespace ridge {
namespace {

constexpr uint32_t kMostShards = 1 << 16;

// A GGUF has these among its settings, and a folder among the layer's tensors.
std::vector<int64_t> hash_constants(const Settings& settings, const Weights::Scope& layer, Names names,
                                    uint32_t count) {
  if (!settings.from_gguf()) return layer.integers(format_text("ple.ple_embedding.{}", names.hugging_face), count);
  std::vector<int64_t> values = settings.metadata().integers(settings.key(names));
  if (values.size() != count) settings.refuse(names, format_text("its other settings call for {} numbers", count));
  return values;
}

std::vector<Matrix> read_shards(const Settings& settings, Weights& weights, const Weights::Scope& layer,
                                uint32_t columns) {
  const auto whole = [&](const Weights::Scope& scope, const std::string& stem) {
    return scope.matrix(stem, scope.rows(stem, UINT32_MAX), columns);
  };
  if (settings.from_gguf()) return {whole(weights.global(), "per_layer_token_embd")};
  const std::string table = "ple.ple_embedding.ngram_embedding";
  if (layer.contains(table + ".weight")) return {whole(layer, table)};
  std::vector<Matrix> shards;
  for (uint32_t i = 0; i < kMostShards; ++i) {
    const std::string stem = format_text("{}.shard_{}", table, i);
    if (i > 0 && !layer.contains(stem + ".weight")) break;
    shards.push_back(whole(layer, stem));
    if (i > 0 && (shards[i - 1].rows != shards[0].rows || shards[i].rows > shards[0].rows)) {
      throw InputError("the shards of the n-gram table differ in size; download or convert the model again");
    }
  }
  return shards;
}

}  // namespace

std::vector<bool> ngram_layers(const Settings& settings, const Shape& shape) {
  constexpr Names kLayers{"ple.layers", "ple_layer_ids"};
  const int64_t first = settings.from_gguf() ? 0 : 1;
  const std::vector<int64_t> listed = settings.metadata().integers(settings.key(kLayers));
  if (settings.from_gguf() && listed.size() > 1) settings.refuse(kLayers, "a GGUF holds the table of only one");
  std::vector<bool> layers(shape.layers);
  for (const int64_t layer : listed) {
    if (layer < first || layer >= first + shape.layers) settings.refuse(kLayers, "it has no such layer");
    layers[layer - first] = true;
  }
  return layers;
}

NgramEmbed read_ngram_table(const Settings& settings, Weights& weights, const Weights::Scope& layer) {
  constexpr Names kOrder{"ple.ngram_size", "ngram_size"};
  constexpr Names kWidth{"embedding_length_per_layer_input", "ple_embed_dim"};  // of one head, and of all
  constexpr Names kBoundary{"ple.eos_token_id", "eos_token_id"};
  const uint32_t order = settings.count(kOrder, 8);
  if (order < 2) settings.refuse(kOrder, "Ridge needs 2 to 8");
  const uint32_t heads = (order - 1) * settings.count({"ple.heads_per_ngram", "heads_per_ngram"}, 64);
  const uint32_t width = settings.from_gguf() ? heads * settings.count(kWidth, 1024)
                                              : settings.count(kWidth, kMaxWidth, weights.embedding().columns);
  if (width % heads != 0 || width % 4 != 0 || width > 16384)
    settings.refuse(kWidth, "Ridge needs the n-gram heads to share a multiple of 4 values equally, up to 16384");
  const std::vector<int64_t> boundary = settings.metadata().integers(settings.key(kBoundary));
  if (boundary.empty() || boundary[0] < 0 || boundary[0] > UINT32_MAX) settings.refuse(kBoundary, "that is no token");

  NgramEmbed op{.shards = read_shards(settings, weights, layer, width / heads),
                .boundary = static_cast<uint32_t>(boundary[0])};
  for (const int64_t multiplier :
       hash_constants(settings, layer, {"ple.layer_multipliers", "layer_multipliers"}, order))
    op.multipliers.push_back(multiplier);
  const auto sizes = hash_constants(settings, layer, {"ple.head_vocab_sizes", "ngram_heads_vocab_sizes"}, heads);
  const auto starts = hash_constants(settings, layer, {"ple.head_offsets", "ngram_heads_offsets"}, heads);
  int64_t rows = 0;
  for (const Matrix& shard : op.shards) rows += shard.rows;
  for (uint32_t head = 0; head < heads; ++head) {
    if (starts[head] < 0 || sizes[head] < 1 || sizes[head] > rows - starts[head]) {
      throw InputError("n-gram head {} takes {} rows from row {} of a table of {}; download or convert the model again",
                       head, sizes[head], starts[head], rows);
    }
    op.heads.push_back({static_cast<uint64_t>(starts[head]), static_cast<uint64_t>(sizes[head])});
  }
  return op;
}

}  // namespace ridge
