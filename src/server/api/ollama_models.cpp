#include "server/api/ollama_models.h"

#include <map>

#include "base/digest.h"
#include "base/error.h"
#include "base/split.h"
#include "hub/ollama_manifest.h"
#include "runtime/model_facts.h"
#include "server/api/responder.h"

namespace ridge::server {
namespace {

std::string describe_count(double count) {
  if (count >= 1e9) return format_text("{:.1f}B", count / 1e9);
  return count >= 1e6 ? format_text("{:.0f}M", count / 1e6) : format_text("{:.0f}K", count / 1e3);
}

Json describe_details(const ModelFacts& facts) {
  return {{"parent_model", ""},
          {"format", facts.container},
          {"family", facts.architecture},
          {"families", Json::list({facts.architecture})},
          {"parameter_size", describe_count(static_cast<double>(facts.parameters))},
          {"quantization_level", facts.quantisation}};
}

// Any chat model is told of tools, in words if its template has no place for them.
Json capabilities(const ModelFacts& facts, bool sees, bool fills_middle = false) {
  if (facts.kind != ModelKind::Chat) return Json::list({facts.kind == ModelKind::Embedding ? "embedding" : "rerank"});
  std::vector<Json> names{Json("completion"), Json("tools")};
  if (sees) names.emplace_back("vision");
  if (facts.thinks) names.emplace_back("thinking");
  if (fills_middle) names.emplace_back("insert");
  return names;
}

// Clients take it for 64 hex digits that change when the model does.
std::string digest_of(const hub::CatalogueEntry& model) {
  const Digest file = Digest().then(format_text("{} {} {}", model.path.string(), model.bytes, model.modified));
  Digest whole = file;
  for (const hub::StoredSetting& setting : model.settings) {
    for (const std::string& value : setting.values) whole = whole.then(setting.key).then(value);
  }
  return format_text("{:016x}{:016x}{:016x}{:016x}", whole.high, whole.low, file.high, file.low);
}

// A line for each value, under Ollama's names.
std::string describe_parameters(const hub::CatalogueEntry& model, const ModelCard* loaded) {
  std::multimap<std::string_view, std::string> values;
  if (loaded != nullptr) {
    const SamplingSettings& sampling = loaded->thinks ? loaded->thinking_sampling : loaded->direct_sampling;
    values = {{"num_ctx", std::to_string(loaded->context)},
              {"temperature", format_text("{}", sampling.temperature)},
              {"top_k", std::to_string(sampling.top_k)},
              {"top_p", format_text("{}", sampling.top_p)}};
  }
  for (const hub::StoredSetting& setting : model.settings) {
    const std::string_view name = hub::ollama_parameter_of(setting.key);
    if (name.empty() || values.contains(name)) continue;
    for (const std::string& value : setting.values) values.emplace(name, name == "stop" ? Json(value).dump() : value);
  }
  std::string text;
  for (const auto& [name, value] : values) text += format_text("{}{} {}", text.empty() ? "" : "\n", name, value);
  return text;
}

std::vector<std::string> values_of(const hub::CatalogueEntry& model, std::string_view key) {
  const hub::StoredSetting* setting = model.setting(key);
  return setting != nullptr ? setting->values : std::vector<std::string>();
}

Json describe_messages(const hub::CatalogueEntry& model) {
  std::vector<Json> messages;
  for (const std::string& line : values_of(model, "message")) {
    const auto [role, content] = hub::split_message(line);
    messages.push_back({{"role", role}, {"content", content}});
  }
  return messages.empty() ? Json() : messages;
}

// It names the model and not its file, since a client need not learn the server's paths.
std::string describe_modelfile(const hub::CatalogueEntry& model, const std::string& parameters) {
  std::string text = format_text("FROM {}\n", model.name);
  for (const std::string& system : values_of(model, "system")) text += format_text("SYSTEM \"\"\"{}\"\"\"\n", system);
  for (const std::string_view line : split(parameters, '\n')) {
    if (!line.empty()) text += format_text("PARAMETER {}\n", line);
  }
  for (const std::string& line : values_of(model, "message")) {
    const auto [role, content] = hub::split_message(line);
    text += format_text("MESSAGE {} \"\"\"{}\"\"\"\n", role, content);
  }
  return text;
}

}  // namespace

Json ollama_tag(const hub::CatalogueEntry& model, bool sees) {
  const Json tag{{"name", model.name},
                 {"model", model.name},
                 {"modified_at", iso_time(model.modified)},
                 {"size", model.bytes},
                 {"digest", digest_of(model)}};
  try {
    const ModelFacts facts = model_facts(model.path);
    return tag.with({{"details", describe_details(facts)}, {"capabilities", capabilities(facts, sees)}});
  } catch (const InputError&) {
    return tag.with({{"details", describe_details({})}, {"capabilities", Json::list()}});
  }
}

Json ollama_show(const hub::CatalogueEntry& model, bool sees, const ModelCard* loaded) {
  model.require_usable();
  ModelFacts facts = model_facts(model.path);
  if (loaded != nullptr) {
    facts.architecture = loaded->architecture;
    facts.parameters = loaded->parameters;
    facts.trained_context = loaded->context;
    facts.thinks = loaded->thinks;
  }
  const bool fills_middle =
      facts.kind == ModelKind::Chat && (loaded != nullptr ? loaded->fills_middle : has_fim_tokens(model.path));
  // Continue looks for this word in the template, and not at the capabilities.
  if (fills_middle) facts.chat_template += "{# A request may have a .Suffix #}";
  const std::string parameters = describe_parameters(model, facts.kind == ModelKind::Chat ? loaded : nullptr);
  const std::vector<std::string> system = values_of(model, "system");
  return {{"modelfile", describe_modelfile(model, parameters)},
          {"template", facts.chat_template},
          {"system", system.empty() ? Json() : system[0]},
          {"messages", describe_messages(model)},
          {"parameters", parameters},
          {"details", describe_details(facts)},
          {"model_info",
           {{"general.architecture", facts.architecture},
            {"general.basename", model.name},
            {"general.parameter_count", facts.parameters},
            {facts.architecture + ".context_length", facts.trained_context},
            {facts.architecture + ".embedding_length", facts.width}}},
          {"capabilities", capabilities(facts, sees, fills_middle)},
          {"modified_at", iso_time(model.modified)}};
}

}  // namespace ridge::server
