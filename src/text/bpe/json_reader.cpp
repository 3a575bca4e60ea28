// Reads a tokenizer from tokenizer.json.

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "format/checkpoint.h"
#include "text/bpe/definition.h"
#include "text/bpe/pretokenizers.h"
#include "text/bpe/vocabulary.h"

namespace ridge {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxTokens = 1 << 22;
constexpr int kMaxDepth = 32;

[[noreturn]] void refuse(std::string_view feature) {
  throw InputError("tokenizer.json has {}, which is not supported; use a model with byte-level or SentencePiece BPE",
                   feature);
}

// Null if absent.
const Json& member(const Json& object, const char* name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

bool is_set(const Json& object, const char* name) { return member(object, name) == true; }

// The library would turn any number, or true, into a whole one.
int64_t token_number(const Json& id) {
  if (id.is_number_integer()) return id.get<int64_t>();
  throw InputError("the tokenizer has {} where a token's id belongs; download the model again",
                   id.is_structured() || id.is_string() ? format_text("a JSON {}", id.type_name()) : id.dump());
}

// Takes model.vocab and model.merges as they stream past, so that their million strings never form a tree.
class TableSink {
 public:
  explicit TableSink(BpeDefinition& definition) : definition_(&definition) {}

  bool operator()(int depth, Json::parse_event_t event, Json& item) {
    using Event = Json::parse_event_t;
    if (depth > kMaxDepth) refuse("values nested too deeply");
    if (event == Event::key && depth == 1) in_model_ = item == "model";
    if (event == Event::key && depth <= 2) {
      in_vocabulary_ = in_model_ && item == "vocab";
      in_merges_ = in_model_ && item == "merges";
    }
    if (depth < 3 || !(in_vocabulary_ || in_merges_)) return true;

    if (in_vocabulary_) {
      if (event == Event::array_start) refuse("a Unigram model");
      if (event == Event::key) text_ = std::move(item.get_ref<std::string&>());
      if (event == Event::value) add_token(checked_token_id(token_number(item), kMaxTokens));
      return event != Event::key;
    }
    if (event == Event::array_start) definition_->merges.emplace_back();
    if (event == Event::value && depth == 3) definition_->add_merge(item.get_ref<std::string&>());
    if (event == Event::value && depth > 3 && !definition_->merges.empty()) {
      auto& [left, right] = definition_->merges.back();
      (left.empty() ? left : right) = std::move(item.get_ref<std::string&>());
    }
    return event == Event::array_start;
  }

 private:
  void add_token(uint32_t id) {
    if (id >= definition_->tokens.size()) definition_->tokens.resize(id + 1);
    definition_->tokens[id].swap(text_);
  }

  BpeDefinition* definition_;
  bool in_model_ = false;
  bool in_vocabulary_ = false;
  bool in_merges_ = false;
  std::string text_;
};

// The steps of a normaliser, pre-tokenizer or post-processor, with any sequences flattened.
std::vector<const Json*> steps_of(const Json& stage, const char* list_name) {
  if (stage.is_null()) return {};
  if (stage.at("type") != "Sequence") return {&stage};
  std::vector<const Json*> steps;
  for (const Json& inner : stage.at(list_name))
    std::ranges::copy(steps_of(inner, list_name), std::back_inserter(steps));
  return steps;
}

void read_model(const Json& model, BpeDefinition& definition) {
  if (model.value("type", "BPE") != "BPE") refuse(format_text("a {} model", model.at("type").dump()));
  if (is_set(model, "byte_fallback")) definition.alphabet = Alphabet::Pieces;
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!member(model, affix).is_null() && !model.at(affix).get<std::string>().empty()) refuse(affix);
  }
  definition.ignores_merges = is_set(model, "ignore_merges");
}

std::string escape_pattern(const std::string& literal) {
  std::string pattern;
  for (const char byte : literal) {
    if (std::ispunct(static_cast<uint8_t>(byte))) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

SplitRule read_split(const Json& step) {
  const Json& type = step.at("type");
  if (type == "Digits") return {is_set(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"};
  if (type == "ByteLevel") {
    return {.pattern = std::string(step.value("use_regex", true) ? kGpt2Pattern : ""),
            .adds_prefix_space = is_set(step, "add_prefix_space")};
  }
  if (type != "Split") refuse(format_text("the pre-tokenizer {}", type.dump()));
  const Json& behaviour = step.at("behavior");
  const bool drops_gaps = behaviour == "Removed" && is_set(step, "invert");
  if (behaviour != "Isolated" && !drops_gaps) refuse(format_text("a split that is {}", behaviour.dump()));
  const Json& pattern = step.at("pattern");
  return {pattern.contains("Regex") ? pattern.at("Regex").get<std::string>() : escape_pattern(pattern.at("String")),
          drops_gaps};
}

bool is_piece_space(const Json& text) { return text.is_string() && text.get<std::string>() == kPieceSpace; }

bool takes_spaces(const Json& step, const char* type) {
  return step.at("type") == type && member(step.at("pattern"), "String") == " ";
}

void read_metaspace(const Json& step, BpeDefinition& definition) {
  if (!is_piece_space(step.at("replacement"))) refuse("a Metaspace pre-tokenizer with another replacement");
  if (definition.space_prefix == SpacePrefix::Never && step.value("add_prefix_space", true)) {
    definition.space_prefix = space_prefix_named(step.value("prepend_scheme", "always"));
  }
  if (step.value("split", true)) definition.splits.push_back({format_text("[ {0}][^ {0}]*", kPieceSpace)});
}

// Older files replace spaces and put one first in their normaliser, and newer ones in a Metaspace pre-tokenizer.
void read_piece_pipeline(const Json& root, BpeDefinition& definition) {
  bool replaces_spaces = false;
  for (const Json* step : steps_of(member(root, "normalizer"), "normalizers")) {
    if (takes_spaces(*step, "Replace") && is_piece_space(step->at("content"))) {
      replaces_spaces = true;
    } else if (step->at("type") == "Prepend" && is_piece_space(step->at("prepend"))) {
      definition.space_prefix = SpacePrefix::Always;
    } else if (step->at("type") == "NFC") {
      definition.applies_nfc = true;
    } else {
      refuse(format_text("a SentencePiece model with the normaliser {}", step->at("type").dump()));
    }
  }
  for (const Json* step : steps_of(member(root, "pre_tokenizer"), "pretokenizers")) {
    if (step->at("type") == "Metaspace") {
      read_metaspace(*step, definition);
      replaces_spaces = true;
    } else if (!replaces_spaces || !takes_spaces(*step, "Split")) {  // that split has no spaces left to cut at
      refuse(format_text("a SentencePiece model with the pre-tokenizer {}", step->at("type").dump()));
    }
  }
  if (!replaces_spaces) refuse("a SentencePiece model that does not replace spaces");
}

void read_byte_pipeline(const Json& root, BpeDefinition& definition) {
  for (const Json* step : steps_of(member(root, "normalizer"), "normalizers")) {
    if (step->at("type") != "NFC") refuse(format_text("the normaliser {}", step->at("type").dump()));
    definition.applies_nfc = true;
  }
  const auto splits = steps_of(member(root, "pre_tokenizer"), "pretokenizers");
  for (const Json* step : splits) definition.splits.push_back(read_split(*step));
  if (splits.empty() || splits.back()->at("type") != "ByteLevel") refuse("no final ByteLevel pre-tokenizer");
}

// Transformers 4 gave Mistral's vocabulary Llama 3's pattern, with which the models were not trained.
void correct_tekken_pattern(BpeDefinition& definition) {
  if (pretokenizer_of_vocabulary(definition) != "tekken") return;
  for (SplitRule& rule : definition.splits) {
    if (rule.pattern == find_pretokenizer("llama-bpe").patterns[0])
      rule.pattern = find_pretokenizer("tekken").patterns[0];
  }
}

void read_pipeline(const Json& root, BpeDefinition& definition) {
  if (definition.alphabet == Alphabet::Pieces) {
    read_piece_pipeline(root, definition);
  } else {
    read_byte_pipeline(root, definition);
    correct_tekken_pattern(definition);
  }
  for (const Json* step : steps_of(member(root, "post_processor"), "processors")) {
    if (step->at("type") == "ByteLevel") continue;
    if (step->at("type") != "TemplateProcessing") refuse(format_text("the post-processor {}", step->at("type").dump()));
    const Json& first = member(step->at("single").at(0), "SpecialToken");
    if (first.is_null()) continue;
    const Json& ids = step->at("special_tokens").at(first.at("id").get<std::string>()).at("ids");
    definition.bos = checked_token_id(token_number(ids.at(0)), definition.tokens.size());
    definition.adds_bos = true;
  }
}

void add_token(const Json& token, int64_t number, BpeDefinition& definition) {
  const uint32_t id = checked_token_id(number, kMaxTokens);
  const std::string text = token.at("content");
  if (is_set(token, "single_word")) refuse("an added token with single_word");
  if (id >= definition.tokens.size()) definition.tokens.resize(id + 1);
  definition.added.push_back({text, id, is_set(token, "special") || looks_like_control(text), is_set(token, "lstrip"),
                              is_set(token, "rstrip")});
  // Such a token is looked for after the spaces have been replaced.
  AddedToken spaced = definition.added.back();
  spaced.text.clear();
  if (definition.alphabet == Alphabet::Pieces && is_set(token, "normalized") &&
      append_spelt_bytes(Alphabet::Pieces, text, spaced.text) && spaced.text != text) {
    definition.added.push_back(std::move(spaced));
  }
}

// A token that tokenizer_config.json names, by a string or by an object with its content.
std::optional<uint32_t> named_token(const Json& name, const BpeDefinition& definition) {
  if (name.is_null()) return std::nullopt;
  const std::string text = name.is_object() ? name.at("content") : name;
  const auto added = std::ranges::find(definition.added, text, &AddedToken::text);
  if (added != definition.added.end()) return added->id;
  const auto token = std::ranges::find(definition.tokens, text);
  if (text.empty() || token == definition.tokens.end()) return std::nullopt;
  return token - definition.tokens.begin();
}

void read_configuration(const Json& configuration, BpeDefinition& definition) {
  // transformers also adds the tokens that only this file lists.
  const size_t known = definition.tokens.size();
  for (const auto& [key, token] : member(configuration, "added_tokens_decoder").items()) {
    const int64_t id = token_number(Json::parse(key));
    if (std::cmp_greater_equal(id, known)) add_token(token, id, definition);
  }
  if (!definition.bos) definition.bos = named_token(member(configuration, "bos_token"), definition);
  if (!definition.eos) definition.eos = named_token(member(configuration, "eos_token"), definition);
}

void read_stop_tokens(const Metadata& metadata, BpeDefinition& definition) {
  for (const char* key : {"generation.eos_token_id", "eos_token_id", "text_config.eos_token_id"}) {
    definition.add_stop_tokens(metadata.integers(key));
    if (metadata.contains(key)) return;
  }
}

}  // namespace

BpeDefinition read_tokenizer_json(const Checkpoint& checkpoint) {
  const char* file = "tokenizer.json";
  const auto text = checkpoint.sidecar(file);
  if (!text && checkpoint.sidecar("tekken.json")) {
    throw InputError("{} has its tokenizer only as tekken.json, which Ridge does not read; use a GGUF of the model",
                     checkpoint.path().string());
  }
  if (!text) throw InputError("{} has no {}; copy it from the model's repository", checkpoint.path().string(), file);
  BpeDefinition definition;
  try {
    const Json root = Json::parse(*text, TableSink(definition));
    read_model(root.at("model"), definition);
    for (const Json& token : member(root, "added_tokens")) add_token(token, token_number(token.at("id")), definition);
    read_pipeline(root, definition);
    for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
      file = name;
      if (const auto configuration = checkpoint.sidecar(file))
        read_configuration(Json::parse(*configuration), definition);
    }
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError("{} is damaged ({}); download it again", (checkpoint.path() / file).string(),
                     message.substr(0, message.find("; ")).substr(message.find(' ') + 1));
  }
  read_stop_tokens(checkpoint.metadata(), definition);
  return definition;
}

}  // namespace ridge
