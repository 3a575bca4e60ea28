#include "runtime/prompt/vector_prompter.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "model/sentence_modules.h"
#include "text/tokenizer.h"
#include "text/wordpiece/word_pieces.h"

namespace ridge {
namespace {

// [CLS] text [SEP], and for a pair [CLS] query [SEP] document [SEP].
class EncoderPrompter final : public VectorPrompter {
 public:
  explicit EncoderPrompter(const Checkpoint& checkpoint) : pieces_(read_word_pieces(checkpoint)) {}

  std::vector<uint32_t> encode(std::string_view text) const override {
    std::vector<uint32_t> tokens{pieces_.opening()};
    append_part(tokens, pieces_.encode(MarkedText::trusted(std::string(text))));
    return tokens;
  }

  bool is_framed(std::span<const uint32_t> tokens) const override {
    return tokens.size() >= 2 && tokens.front() == pieces_.opening() && tokens.back() == pieces_.separator();
  }

  Pairing pair_with(std::string_view query, uint32_t limit) const override {
    return
        [this, limit, first = plain(query)](std::string_view document) { return pair(first, plain(document), limit); };
  }

  RankingTokens ranking_tokens() const override { return {.separator = pieces_.separator()}; }

 private:
  static constexpr uint32_t kPairMarkers = 3;

  std::vector<uint32_t> plain(std::string_view text) const {
    return pieces_.encode(MarkedText::from_user(std::string(text)));
  }

  void append_part(std::vector<uint32_t>& tokens, std::span<const uint32_t> part) const {
    tokens.insert(tokens.end(), part.begin(), part.end());
    tokens.push_back(pieces_.separator());
  }

  // As in transformers, the longer text is cut first, and the shorter keeps up to half of the room.
  RankingPrompt pair(std::span<const uint32_t> query, std::span<const uint32_t> document, uint32_t limit) const {
    RankingPrompt prompt{{pieces_.opening()}, query.size() + document.size() + kPairMarkers};
    const size_t room = limit - kPairMarkers;
    auto& shorter = query.size() <= document.size() ? query : document;
    auto& longer = &shorter == &query ? document : query;
    shorter = shorter.first(std::min(shorter.size(), room / 2));
    longer = longer.first(std::min(longer.size(), room - shorter.size()));
    append_part(prompt.tokens, query);
    append_part(prompt.tokens, document);
    return prompt;
  }

  WordPieces pieces_;
};

// The question that Qwen3's rerankers were trained on. A GGUF carries its own.
constexpr std::string_view kUsualQuestion =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    "provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a "
    "web "
    "search query, retrieve relevant passages that answer the query\n<Query>: {query}\n<Document>: "
    "{document}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";

// A text and then an end marker, or a question about the pair.
class DecoderPrompter final : public VectorPrompter {
 public:
  explicit DecoderPrompter(const Checkpoint& checkpoint) : tokenizer_(checkpoint) {
    if (model_kind(checkpoint) == ModelKind::Embedding) {
      end_ = token_for("<|endoftext|>");
      return;
    }
    answers_ = {.yes = token_for("yes"), .no = token_for("no")};
    refuse_other_answers(SentenceModules(checkpoint));
    read_question(checkpoint.metadata().text("tokenizer.chat_template.rerank").value_or(kUsualQuestion));
  }

  std::vector<uint32_t> encode(std::string_view text) const override {
    std::vector<uint32_t> tokens = tokenizer_.encode(text);
    if (!is_framed(tokens)) tokens.push_back(end_);
    return tokens;
  }

  bool is_framed(std::span<const uint32_t> tokens) const override { return !tokens.empty() && tokens.back() == end_; }

  Pairing pair_with(std::string_view query, uint32_t limit) const override {
    MarkedText start = MarkedText::trusted(before_query_);
    start.append(query, true);
    start.append(before_document_);
    if (tokenizer_.encode(start).size() + ending_.size() >= limit)
      throw ContextTooLong("the query leaves no room for a document in {} tokens; shorten it", limit);
    return [this, limit, start = std::move(start)](std::string_view document) {
      MarkedText text = start;
      text.append(document, true);
      RankingPrompt prompt{tokenizer_.encode(text)};
      prompt.whole_length = prompt.tokens.size() + ending_.size();
      prompt.tokens.resize(std::min(prompt.tokens.size(), limit - ending_.size()));
      prompt.tokens.insert(prompt.tokens.end(), ending_.begin(), ending_.end());
      return prompt;
    };
  }

  RankingTokens ranking_tokens() const override { return answers_; }

 private:
  uint32_t token_for(std::string_view text) const {
    if (const std::optional<uint32_t> token = tokenizer_.find(text)) return *token;
    throw InputError("the tokenizer has no token for \"{}\", which this kind of model needs; use another model", text);
  }

  // Such a model was trained on another question.
  void refuse_other_answers(const SentenceModules& modules) const {
    if (!modules.has("LogitScore")) return;
    const Metadata stated = modules.settings("LogitScore");
    if (stated.integer("true_token_id") == answers_.yes && stated.integer("false_token_id") == answers_.no) return;
    throw InputError(R"(the reranker does not answer with "yes" or "no"; use one that does)");
  }

  void read_question(std::string_view question) {
    constexpr std::string_view kQuery = "{query}";
    constexpr std::string_view kDocument = "{document}";
    const size_t query = question.find(kQuery);
    const size_t document = question.find(kDocument, query);
    if (document == std::string_view::npos)
      throw InputError("the model's rerank template lacks {} and then {}; convert the model again", kQuery, kDocument);
    before_query_ = question.substr(0, query);
    before_document_ = question.substr(0, document).substr(query + kQuery.size());
    ending_ =
        tokenizer_.encode_continuation(MarkedText::trusted(std::string(question.substr(document + kDocument.size()))));
  }

  Tokenizer tokenizer_;
  uint32_t end_ = 0;
  RankingTokens answers_;
  std::string before_query_;
  std::string before_document_;
  std::vector<uint32_t> ending_;
};

}  // namespace

std::unique_ptr<VectorPrompter> VectorPrompter::open(const Checkpoint& checkpoint) {
  refuse_unsupported(checkpoint);
  if (model_kind(checkpoint) == ModelKind::Chat)
    require_kind(checkpoint.path().string(), ModelKind::Chat, ModelKind::Embedding);
  if (has_word_pieces(checkpoint)) return std::make_unique<EncoderPrompter>(checkpoint);
  return std::make_unique<DecoderPrompter>(checkpoint);
}

}  // namespace ridge
