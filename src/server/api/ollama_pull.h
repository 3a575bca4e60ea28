#pragma once

// /api/pull, the only route that starts a download, and the refusals of Ollama's other routes that change models.

#include <functional>
#include <optional>
#include <string_view>

#include "runtime/json.h"
#include "runtime/served_models.h"
#include "server/access.h"
#include "server/http.h"
#include "server/refusal.h"

namespace ridge::server {

struct PullContext {
  const Access& access;
  const ServedModels& served;
  std::function<void(std::string_view)> log;
  SettingNames names = plain_name;
  std::function<bool()> stopping;  // whether the server is, which ends the download
};

// The request's key has been checked. The download runs on the caller's thread, or as the response streams, and ends
// when the client leaves. Throws Refused or InputError.
HttpResponse ollama_pull(const HttpRequest& request, const Json& body, const PullContext& context);

// Nothing for a path that is none of them.
std::optional<Refusal> refuse_missing_ollama_route(std::string_view path);

}  // namespace ridge::server
