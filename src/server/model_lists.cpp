#include "server/model_lists.h"

#include <algorithm>
#include <cmath>

#include "base/printable.h"
#include "base/utf8.h"
#include "hub/name_matching.h"
#include "runtime/model_facts.h"
#include "server/api/ollama_models.h"
#include "server/api/responder.h"
#include "server/refusal.h"

namespace ridge::server {
namespace {

constexpr int64_t kEndOfTime = 9'214'646'400;  // 2262, the last year that Ollama's clients can count to

std::optional<ModelCard> loaded_card(const Models& models, const ModelRecipe& recipe) {
  for (ModelSet::Loaded& loaded : models.set.loaded()) {
    if (loaded.recipe->key == recipe.key) return std::move(loaded.card);
  }
  return std::nullopt;
}

bool sees(const Models& models, const ModelRecipe& recipe) {
  const std::optional<ModelCard> card = loaded_card(models, recipe);
  return card ? card->sees : recipe.sees;
}

// Until the model has been loaded, memory may still make it shorter.
Json context_of(const Models& models, const ModelRecipe& recipe) {
  if (const std::optional<uint32_t> known = models.set.longest_context(recipe.key)) return *known;
  if (recipe.settings.load.context) return *recipe.settings.load.context;
  const uint32_t trained = recipe.kind ? model_facts(recipe.entry.path).trained_context : 0;
  return trained > 0 ? Json(trained) : Json();
}

}  // namespace

SharedRecipe require_model(const Models& models, std::string_view name, ModelKind kind) {
  if (SharedRecipe recipe = models.served.find(name, kind)) return recipe;
  // One that was deleted while it is loaded can still be stopped.
  for (const ModelSet::Loaded& loaded : models.set.loaded()) {
    if (loaded.recipe->entry.name == name) return loaded.recipe;
  }
  std::vector<std::string> names;
  for (const hub::CatalogueEntry& entry : models.served.list()) names.push_back(entry.name);
  if (name.empty()) throw Refused({400, "the request names no model; set 'model' to one that /v1/models lists"});
  // Ollama's clients look for these words.
  throw Refused({404, format_text("model '{}' not found; {}", printable(name), hub::suggest_names(name, names))});
}

Json describe_model(const Models& models, const ModelRecipe& recipe) {
  const std::string name = unicode::as_utf8(recipe.entry.name);
  const Json context = context_of(models, recipe);
  return {{"id", name},
          {"object", "model"},
          {"created", recipe.entry.modified},
          {"owned_by", "ridge"},
          {"type", "model"},
          {"display_name", name},
          {"lifecycle", "active"},
          {"created_at", iso_time(recipe.entry.modified)},
          {"loaded", loaded_card(models, recipe).has_value()},
          {"input_modalities", sees(models, recipe) ? Json::list({"text", "image"}) : Json::list({"text"})},
          {"context_length", context},
          {"max_model_len", context},
          {"max_input_tokens", context}};
}

Json list_models(const Models& models) {
  std::vector<Json> all;
  for (const hub::CatalogueEntry& entry : models.served.list()) {
    if (!entry.refusal.empty()) continue;
    try {
      all.push_back(describe_model(models, *models.served.recipe_of(entry)));
    } catch (const Error&) {
      continue;  // a request for it is told why it cannot run
    }
  }
  return {{"object", "list"},
          {"data", all},
          {"has_more", false},
          {"first_id", all.empty() ? Json(nullptr) : all.front()["id"]},
          {"last_id", all.empty() ? Json(nullptr) : all.back()["id"]}};
}

Json list_tags(const Models& models) {
  std::vector<Json> all;
  for (const hub::CatalogueEntry& entry : models.served.list()) {
    if (!entry.refusal.empty()) continue;
    try {
      all.push_back(ollama_tag(entry, sees(models, *models.served.recipe_of(entry))));
    } catch (const Error&) {
      all.push_back(ollama_tag(entry, false));  // a request for it is told what is wrong with its settings
    }
  }
  return {{"models", all}};
}

Json list_loaded_models(const Models& models) {
  std::vector<Json> all;
  for (const auto& [recipe, card, seconds_left] : models.set.loaded()) {
    const double expiry = std::min<double>(unix_time() + std::ceil(seconds_left), kEndOfTime);
    all.push_back(ollama_tag(recipe->entry, card.sees)
                      .with({{"size", card.loaded_bytes},
                             {"size_vram", card.on_gpu ? card.loaded_bytes : 0},
                             {"context_length", card.context},
                             {"expires_at", iso_time(static_cast<int64_t>(expiry))}}));
  }
  return {{"models", all}};
}

Json show_model(const Models& models, const Json& body) {
  const std::string name = body["model"].str().empty() ? body["name"].str() : body["model"].str();
  const SharedRecipe recipe = require_model(models, name, ModelKind::Chat);
  std::optional<ModelCard> card = loaded_card(models, *recipe);
  if (card) card->context = models.set.longest_context(recipe->key).value_or(card->context);
  return ollama_show(recipe->entry, card ? card->sees : recipe->sees, card ? &*card : nullptr);
}

}  // namespace ridge::server
