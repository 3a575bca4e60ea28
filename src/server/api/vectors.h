#pragma once

// The routes of embedding and reranking models.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/embedder.h"
#include "runtime/json.h"

namespace ridge::server {

struct VectorAnswer {
  std::string json;
  std::vector<std::string> log_lines;
};

// One request to a loaded model.
struct VectorCall {
  const Json& body;
  Embedder& model;
  std::string_view name;  // of the model, for the reply
  std::function<bool()> client_left;
};

struct VectorRoute {
  std::string_view path;
  ModelKind kind;
  // Throws as Embedder::embed does.
  VectorAnswer (*answer)(const VectorCall& call);
};

// For a canonical path. Null unless it is one of these routes.
const VectorRoute* vector_route(std::string_view path);

}  // namespace ridge::server
