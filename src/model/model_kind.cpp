#include "model/model_kind.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "model/pooling.h"
#include "model/sentence_modules.h"

namespace ridge {
namespace {

bool is_encoder(std::string_view architecture) { return architecture.find("bert") != std::string_view::npos; }

// Early files of Qwen3's embedding models state no pooling.
bool is_called_embedding(const Metadata& metadata) {
  return std::ranges::any_of(std::array{"general.name", "general.basename", "general.finetune"}, [&](const char* key) {
    return lower_case(metadata.text(key).value_or("")).find("embedding") != std::string::npos;
  });
}

ModelKind kind_of_gguf(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata();
  const std::string_view architecture = metadata.text("general.architecture").value_or("");
  const std::optional<int64_t> pooling = metadata.integer(format_text("{}.pooling_type", architecture));
  if (pooling == kRankPooling) return ModelKind::Reranking;
  if (is_encoder(architecture)) {
    const bool has_head = checkpoint.find("cls.output.weight") != nullptr || checkpoint.find("cls.weight") != nullptr;
    return has_head ? ModelKind::Reranking : ModelKind::Embedding;
  }
  if (pooling > 0 && pooling < kRankPooling) return ModelKind::Embedding;
  return !pooling && architecture == "qwen3" && is_called_embedding(metadata) ? ModelKind::Embedding : ModelKind::Chat;
}

// A reranker that answers "yes" or "no" has the files of a chat model. Older ones differ only in their model card.
bool card_says_ranking(const Checkpoint& checkpoint) {
  const std::string card = checkpoint.sidecar("README.md").value_or("");
  return card.substr(0, card.find("\n---")).find("\npipeline_tag: text-ranking") != std::string::npos;
}

ModelKind kind_of_folder(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata();
  const auto classifies = [](std::string_view name) { return name.ends_with("ForSequenceClassification"); };
  const SentenceModules modules(checkpoint);
  if (modules.has("LogitScore") || std::ranges::any_of(metadata.texts("architectures"), classifies))
    return ModelKind::Reranking;
  if (modules.has("Pooling") || is_encoder(metadata.text("model_type").value_or(""))) return ModelKind::Embedding;
  return card_says_ranking(checkpoint) ? ModelKind::Reranking : ModelKind::Chat;
}

struct KindWords {
  std::string_view name;
  std::string_view work;
  std::string_view route;
};

// By ModelKind.
constexpr std::array<KindWords, 3> kWords{{
    {"a chat model", "generate text", "/v1/chat/completions"},
    {"an embedding model", "embed text", "/v1/embeddings"},
    {"a reranking model", "rank documents", "/v1/rerank"},
}};

}  // namespace

ModelKind model_kind(const Checkpoint& checkpoint) {
  return checkpoint.container() == Container::Gguf ? kind_of_gguf(checkpoint) : kind_of_folder(checkpoint);
}

void require_kind(std::string_view model, ModelKind kind, ModelKind wanted) {
  if (kind == wanted) return;
  const KindWords& is = kWords[static_cast<size_t>(kind)];
  const KindWords& needed = kWords[static_cast<size_t>(wanted)];
  throw InputError("{} is {}, which cannot {}; use {}, or serve this one and send requests to {}",
                   printable(model, 1000), is.name, needed.work, needed.name, is.route);
}

}  // namespace ridge
