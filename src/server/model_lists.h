#pragma once

// Tells clients which models there are and which are loaded, without loading any.

#include <string_view>

#include "runtime/json.h"
#include "runtime/model_set.h"
#include "runtime/served_models.h"

namespace ridge::server {

struct Models {
  const ServedModels& served;
  ModelSet& set;
};

// The model that a request means. Throws Refused if there is none.
SharedRecipe require_model(const Models& models, std::string_view name, ModelKind kind);

// With the members that OpenAI's and Anthropic's clients each look for.
Json describe_model(const Models& models, const ModelRecipe& recipe);
Json list_models(const Models& models);

// Ollama's /api/tags, /api/ps and /api/show.
Json list_tags(const Models& models);
Json list_loaded_models(const Models& models);
Json show_model(const Models& models, const Json& body);

}  // namespace ridge::server
