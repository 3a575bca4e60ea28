#include "runtime/embedder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace ridge {
namespace {

constexpr uint32_t kInputsInBatch = 64;
constexpr uint32_t kShortestLength = 8;  // holds a pair's markers
// A decoder's cache grows with this, and few texts that are embedded whole are longer.
constexpr uint32_t kLongestUsualLength = 8192;

Engine& load(Placement& placement) {
  Engine& engine = placement.load();
  placement.warm_up();
  return engine;
}

void require_few(size_t count, std::string_view what) {
  if (count <= kMostVectorInputs) return;
  throw InputError("the request has {} {}, but at most {} are taken; split it", count, what, kMostVectorInputs);
}

}  // namespace

// An input must fit the context, and an encoder's must also fit one batch.
std::unique_ptr<Placement> place_vector_model(const Model& model, LoadSettings settings, const Observer& observer) {
  const uint32_t longest = model.trained_context;
  if (longest < kShortestLength) throw InputError("the model takes only {} tokens; use another model", longest);
  const uint32_t usual = std::min(model.usual_length, kLongestUsualLength);
  const uint32_t length = std::clamp(settings.context.value_or(usual), kShortestLength, longest);
  const bool is_encoder = model.plan.state().paged_bytes_per_token == 0;
  Workload workload{.context = {length}, .sequences = kInputsInBatch, .shares_pages = true, .cache_bytes = 0};
  if (settings.context || is_encoder) settings.context = length;
  if (is_encoder) {
    const bool is_on_gpu = ChosenDevice(settings.device, observer.note).setup().choice.index.has_value();
    const uint32_t usual_rows = default_rows(is_on_gpu ? DeviceKind::DiscreteGpu : DeviceKind::Cpu);
    settings.rows = std::max(settings.rows.value_or(usual_rows), length);
  }
  // A chat model's setting, which would only cost accuracy here.
  settings.kv_mode.reset();
  return std::make_unique<Placement>(model, settings, std::move(workload), observer);
}

std::unique_ptr<Placement> plan_embedder(const Checkpoint& checkpoint, const ModelSettings& settings,
                                         const Observer& observer) {
  return place_vector_model(load_any_model(checkpoint), settings.load, observer);
}

Embedder::Embedder(const Checkpoint& checkpoint, const ModelSettings& settings, const Observer& observer)
    : prompter_(VectorPrompter::open(checkpoint)),
      placement_(place_vector_model(load_any_model(checkpoint, prompter_->ranking_tokens()), settings.load, observer)),
      batcher_(load(*placement_), {.takes_first_row = placement_->model().pooling == Pooling::First,
                                   .takes_mean = placement_->model().pooling == Pooling::Mean,
                                   .on_failure = observer.failed}),
      card_(model_card(*placement_, settings, false)) {}

// Leaves out the part of a huge text that lies far beyond the context, which would take seconds to tokenize.
std::string_view Embedder::enough_of(std::string_view text) const {
  constexpr size_t kUnsettledTokens = 256;  // at the cut, which may split a word
  const size_t wanted = card_.context + kUnsettledTokens;
  for (size_t bytes = 16 * wanted; 2 * bytes < text.size(); bytes *= 4) {
    const std::string_view start = unicode::without_unfinished_end(text.substr(0, bytes));
    if (prompter_->encode(start).size() > wanted) return start;
  }
  return text;
}

// Token ids of another tokenizer would give a vector that looks right and means nothing. They lack the model's markers.
std::vector<uint32_t> Embedder::tokens_of(EmbeddingInput input, size_t index) const {
  if (const auto* text = std::get_if<std::string>(&input)) return prompter_->encode(enough_of(*text));
  auto& tokens = std::get<std::vector<uint32_t>>(input);
  if (prompter_->is_framed(tokens)) return std::move(tokens);
  throw InputError(
      "input {} is token ids without this model's special tokens, so they seem to come from another tokenizer; send "
      "text (in LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False)",
      index);
}

bool Embedder::must_cut(std::string_view what, size_t index, size_t length, const VectorOptions& options) const {
  if (options.cancelled()) throw Interrupted();
  if (length <= card_.context || options.truncates) return length > card_.context;
  throw ContextTooLong(
      "{} {} passes the model's maximum context length of {} tokens; split it, or set 'truncate' to true", what, index,
      card_.context);
}

Vectors Embedder::embed(std::vector<EmbeddingInput> inputs, const VectorOptions& options) {
  require_kind(card_.name, kind(), ModelKind::Embedding);
  require_few(inputs.size(), "inputs");
  Vectors vectors;
  TokenLists lists;
  for (size_t index = 0; index < inputs.size(); ++index) {
    std::vector<uint32_t>& tokens = lists.emplace_back(tokens_of(std::move(inputs[index]), index));
    if (!must_cut("input", index, tokens.size(), options)) continue;
    tokens.erase(tokens.begin() + card_.context - 1, tokens.end() - 1);
    ++vectors.truncated;
  }
  compute(std::move(lists), options, vectors);
  return vectors;
}

Vectors Embedder::rank(std::string_view query, const std::vector<std::string>& documents,
                       const VectorOptions& options) {
  require_kind(card_.name, kind(), ModelKind::Reranking);
  require_few(documents.size(), "documents");
  const VectorPrompter::Pairing pair = prompter_->pair_with(enough_of(query), card_.context);
  Vectors scores;
  TokenLists lists;
  for (size_t index = 0; index < documents.size(); ++index) {
    RankingPrompt prompt = pair(enough_of(documents[index]));
    scores.truncated += must_cut("the query with document", index, prompt.whole_length, options) ? 1 : 0;
    lists.push_back(std::move(prompt.tokens));
  }
  compute(std::move(lists), options, scores);
  return scores;
}

void Embedder::compute(TokenLists inputs, const VectorOptions& options, Vectors& vectors) {
  const uint32_t vocabulary = placement_->model().vocabulary_size;
  for (const std::vector<uint32_t>& tokens : inputs) {
    vectors.tokens += tokens.size();
    if (const uint32_t highest = std::ranges::max(tokens); highest >= vocabulary) {
      throw InputError("token {} is outside the model's vocabulary of {}; use this model's tokenizer", highest,
                       vocabulary);
    }
  }
  vectors.values = batcher_.compute(std::move(inputs), options.cancelled);
  if (!std::ranges::all_of(vectors.values, [](float value) { return std::isfinite(value); }))
    throw Error("the model's result is not finite; download or convert it again");
}

}  // namespace ridge
