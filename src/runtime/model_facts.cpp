#include "runtime/model_facts.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/digest.h"
#include "base/error.h"
#include "base/write_time.h"
#include "format/checkpoint.h"
#include "model/settings.h"
#include "runtime/opened_tower.h"
#include "runtime/prompt/infill.h"
#include "text/chat_template.h"
#include "text/reply/reply_rules.h"
#include "text/template_source.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostRemembered = 1024;

uint32_t size_setting(const Settings& settings, Names names) {
  return std::clamp<int64_t>(settings.integer(names).value_or(0), 0, UINT32_MAX);
}

void count_weights(const Checkpoint& checkpoint, ModelFacts& facts) {
  std::map<std::string, uint64_t> weights;
  for (const Tensor& tensor : checkpoint.tensors()) {
    facts.parameters += tensor.elements();
    weights[tensor.type_name] += tensor.elements();
  }
  const auto most = std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; });
  if (most != weights.end()) facts.quantisation = most->first;
}

// A faulty template is reported when the model loads.
bool shows_thoughts(const std::string& chat_template) {
  try {
    return !chat_template.empty() && detect_reply_format(ChatTemplate(chat_template)).thinks;
  } catch (const InputError&) {
    return false;
  }
}

ModelFacts read_facts(const fs::path& path) {
  const Checkpoint checkpoint = Checkpoint::open(path);
  const char* key = checkpoint.container() == Container::Gguf ? "general.architecture" : "model_type";
  ModelFacts facts{.kind = model_kind(checkpoint),
                   .architecture = std::string(checkpoint.metadata().text(key).value_or("")),
                   .container = container_name(checkpoint.container())};
  count_weights(checkpoint, facts);
  const Settings settings(checkpoint, facts.architecture);
  facts.trained_context = size_setting(settings, {"context_length", "max_position_embeddings"});
  facts.width = size_setting(settings, {"embedding_length", "hidden_size"});
  facts.chat_template = find_template(checkpoint, kDefaultTemplate).value_or("");
  facts.thinks = shows_thoughts(facts.chat_template);
  facts.has_tower = has_tower(checkpoint);
  return facts;
}

Digest with_version(const Digest& versions, const fs::path& path) {
  std::error_code ignored;
  const auto changed = write_time(path).time_since_epoch().count();
  return versions.then(format_text("{} {} {}", path.string(), changed, fs::file_size(path, ignored)));
}

// A header with a large vocabulary takes tens of milliseconds to read, and clients ask for the list of models often.
template <class Read>
auto remembered(const Digest& versions, const Read& read) {
  static std::mutex mutex;
  static std::map<Digest, decltype(read())> answers;
  {
    const std::lock_guard lock(mutex);
    if (const auto found = answers.find(versions); found != answers.end()) return found->second;
  }
  auto answer = read();
  const std::lock_guard lock(mutex);
  if (answers.size() == kMostRemembered) answers.clear();
  answers.emplace(versions, answer);
  return answer;
}

}  // namespace

ModelFacts model_facts(const fs::path& path) {
  return remembered(with_version({}, path), [&] { return read_facts(path); });
}

std::optional<fs::path> tower_file(const fs::path& model, const TowerSettings& settings) {
  if (!settings.is_used) return std::nullopt;
  Digest versions = with_version(with_version({}, model), settings.file);
  for (const fs::path& path : settings.nearby) versions = with_version(versions, path);
  return remembered(versions, [&]() -> std::optional<fs::path> {
    try {
      if (!settings.names_files() && !model_facts(model).has_tower) return std::nullopt;
      const Checkpoint checkpoint = Checkpoint::open(model);
      const auto opened = open_tower(checkpoint, load_model(checkpoint), settings, [](const Message&) {});
      return opened ? std::optional(opened->path) : std::nullopt;
    } catch (const InputError&) {
      return std::nullopt;  // it is reported when the model loads
    }
  });
}

bool has_fim_tokens(const fs::path& path) {
  const Checkpoint checkpoint = Checkpoint::open(path);
  try {
    return FimTokens::of(Tokenizer(checkpoint), checkpoint.metadata()).has_value();
  } catch (const InputError&) {
    return false;  // a tokenizer that Ridge cannot read is reported when the model loads
  }
}

}  // namespace ridge
