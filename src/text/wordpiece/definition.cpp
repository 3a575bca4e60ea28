#include "text/wordpiece/definition.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/printable.h"
#include "format/checkpoint.h"

namespace ridge {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxTokens = 1 << 22;
constexpr int kMaxDepth = 32;
constexpr uint32_t kLongestWord = 1000;

// GGUF's token types.
constexpr int64_t kUnknownType = 2;
constexpr int64_t kControlType = 3;

[[noreturn]] void refuse(std::string_view feature) {
  throw InputError("the encoder's tokenizer has {}, which is not supported; use a model with BERT's WordPiece",
                   printable(feature));
}

// Its converter marks the starts of words, where BERT marks their continuations.
WordPieceDefinition read_gguf(const Metadata& metadata) {
  const std::string_view model = metadata.text("tokenizer.ggml.model").value_or("none");
  if (model != "bert") refuse(format_text("the model '{}'", model));
  const std::vector<std::string_view> texts = metadata.texts("tokenizer.ggml.tokens");
  const std::vector<int64_t> types = metadata.integers("tokenizer.ggml.token_type");
  WordPieceDefinition definition;
  for (uint32_t id = 0; id < texts.size(); ++id) {
    const std::string text(texts[id]);
    if (text.starts_with(kPieceSpace)) {
      definition.starts.push_back({text.substr(kPieceSpace.size()), id});
    } else if (id < types.size() && (types[id] == kControlType || types[id] == kUnknownType)) {
      definition.added.push_back({text, id, true});
    } else {
      definition.continuations.push_back({text, id});
    }
  }
  const auto named = [&](std::string_view name, std::string_view usual) {
    const std::optional<int64_t> id = metadata.integer(format_text("tokenizer.ggml.{}_token_id", name));
    return checked_token_id(id.value_or(std::ranges::find(texts, usual) - texts.begin()), texts.size());
  };
  definition.unknown = named("unknown", "[UNK]");
  definition.opening = named(metadata.contains("tokenizer.ggml.cls_token_id") ? "cls" : "bos", "[CLS]");
  definition.separator = named("seperator", "[SEP]");
  WordNormaliser& normaliser = definition.normaliser;
  normaliser.lowers = metadata.flag("tokenizer.ggml.normalizer.lowercase").value_or(true);
  normaliser.strips_accents = metadata.flag("tokenizer.ggml.normalizer.strip_accents").value_or(normaliser.lowers);
  return definition;
}

// Null counts as absent.
bool flag(const Json& object, const char* name, bool usual) {
  return object.contains(name) && !object[name].is_null() ? object[name].get<bool>() : usual;
}

uint32_t token_id(const Json& number) {
  return checked_token_id(number.is_number_integer() ? number.get<int64_t>() : -1, kMaxTokens);
}

void require_type(const Json& root, const char* stage, std::string_view wanted) {
  const Json& step = root.at(stage);
  const std::string type = step.is_null() ? "none" : step.value("type", std::string(wanted));
  if (type != wanted) refuse(format_text("the {} '{}'", stage, type));
}

void read_vocabulary(const Json& root, WordPieceDefinition& definition) {
  const Json& model = root.at("model");
  const std::string prefix = model.at("continuing_subword_prefix");
  for (const auto& [text, id] : model.at("vocab").items()) {
    definition.starts.push_back({text, token_id(id)});
    if (text.starts_with(prefix)) definition.continuations.push_back({text.substr(prefix.size()), token_id(id)});
  }
  definition.unknown = token_id(model.at("vocab").at(model.at("unk_token").get<std::string>()));
  definition.longest_word = std::min(token_id(model.at("max_input_chars_per_word")), kLongestWord);
  for (const Json& token : root.at("added_tokens")) {
    if (flag(token, "single_word", false)) refuse("an added token with single_word");
    (flag(token, "normalized", false) ? definition.added_normalised : definition.added)
        .push_back({token.at("content"), token_id(token.at("id")), flag(token, "special", false)});
  }
}

void read_markers(const Json& processor, WordPieceDefinition& definition) {
  if (processor.at("type") == "BertProcessing") {
    definition.opening = token_id(processor.at("cls").at(1));
    definition.separator = token_id(processor.at("sep").at(1));
    return;
  }
  if (processor.at("type") != "TemplateProcessing" || processor.at("single").size() != 3)
    refuse("another frame than [CLS] and [SEP]");
  const auto marker = [&](size_t place) {
    const std::string name = processor.at("single").at(place).at("SpecialToken").at("id");
    return token_id(processor.at("special_tokens").at(name).at("ids").at(0));
  };
  definition.opening = marker(0);
  definition.separator = marker(2);
}

Json parsed(const std::string& text) {
  return Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*item*/) {
    if (depth > kMaxDepth) refuse("values nested too deeply");
    return true;
  });
}

WordPieceDefinition read_json(const Checkpoint& checkpoint, const std::string& text) {
  const Json root = parsed(text);
  require_type(root, "model", "WordPiece");
  require_type(root, "normalizer", "BertNormalizer");
  require_type(root, "pre_tokenizer", "BertPreTokenizer");
  WordPieceDefinition definition;
  read_vocabulary(root, definition);
  read_markers(root.at("post_processor"), definition);
  const Json& normaliser = root.at("normalizer");
  const bool lowers = flag(normaliser, "lowercase", true);
  const Json sentences = parsed(checkpoint.sidecar("sentence_bert_config.json").value_or("{}"));
  definition.normaliser = {.cleans = flag(normaliser, "clean_text", true),
                           .parts_ideographs = flag(normaliser, "handle_chinese_chars", true),
                           .strips_accents = flag(normaliser, "strip_accents", lowers),
                           .lowers = lowers || flag(sentences, "do_lower_case", false)};
  return definition;
}

}  // namespace

bool has_word_pieces(const Checkpoint& checkpoint) {
  const char* key = checkpoint.container() == Container::Gguf ? "general.architecture" : "model_type";
  return checkpoint.metadata().text(key).value_or("").ends_with("bert");
}

WordPieceDefinition read_word_pieces(const Checkpoint& checkpoint) {
  if (has_gguf_tokenizer(checkpoint)) return read_gguf(checkpoint.metadata());
  const std::optional<std::string> text = checkpoint.sidecar("tokenizer.json");
  const std::string folder = printable_path(checkpoint.path());
  if (!text) throw InputError("{} has no tokenizer.json; copy it from the model's repository", folder);
  try {
    return read_json(checkpoint, *text);
  } catch (const Json::exception&) {
    throw InputError("the tokenizer of {} is damaged; download it again", folder);
  }
}

}  // namespace ridge
