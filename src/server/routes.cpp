#include "server/routes.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/printable.h"

namespace ridge::server {
namespace {

struct Route {
  std::string_view path;
  ReadRequest read;
};

constexpr Route kGenerating[] = {
    {"/v1/chat/completions", read_openai_chat},
    {"/v1/completions", read_openai_completion},
    {"/v1/responses", read_openai_response},
    {"/v1/messages", read_anthropic_message},
    {"/api/chat", read_ollama_chat},
    {"/api/generate", read_ollama_generate},
    {"/v1/infill", read_llama_infill},
    {"/v1/completion", read_llama_completion},
};

constexpr Route kCounting[] = {
    {"/v1/messages/count_tokens", read_anthropic_message},
    {"/v1/responses/input_tokens", read_openai_response},
};

ReadRequest find(std::span<const Route> routes, std::string_view path) {
  const auto route = std::ranges::find(routes, path, &Route::path);
  return route == routes.end() ? nullptr : route->read;
}

}  // namespace

std::string canonical_path(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  while (path.starts_with("/v1/")) path.remove_prefix(3);
  const bool is_bare = path == "/" || path == "/health" || path == "/metrics" || path.starts_with("/api/");
  return (is_bare ? "" : "/v1") + std::string(path);
}

ReadRequest generating_route(std::string_view path) { return find(kGenerating, path); }

ReadRequest counting_route(std::string_view path) { return find(kCounting, path); }

Json parse_body(std::string_view text) {
  Json body = Json::parse(text);
  if (!body.is_object()) throw InputError("the body is not a JSON object; make it one");
  return body;
}

Request read_request(std::string_view path, std::string_view body, bool model_sees) {
  const std::string canonical = canonical_path(path);
  for (const ReadRequest read : {generating_route(canonical), counting_route(canonical)}) {
    if (read != nullptr) return read(parse_body(body), {.sees = model_sees}).request;
  }
  std::string paths;
  for (const Route& route : kGenerating) paths += format_text("{}{}", paths.empty() ? "" : ", ", route.path);
  throw InputError("the route '{}' takes no prompt; give one of {}", printable(path), paths);
}

}  // namespace ridge::server
