#pragma once

// The adapters. Each reads an API's request, and gives the responder that answers it. They throw InputError.

#include <memory>

#include "runtime/model_card.h"
#include "runtime/request.h"
#include "server/api/attachments.h"
#include "server/api/content.h"
#include "server/api/responder.h"
#include "server/refusal.h"

namespace ridge::server {

struct Exchange {
  Request request;
  std::unique_ptr<Responder> responder;
};

// For a request with messages, once all of it is read.
inline Exchange exchange_of(Request request, const ModelCard& model, std::unique_ptr<Responder> responder) {
  responder->set_notice(settle_attachments(request, model.sees));
  return {std::move(request), std::move(responder)};
}

using DescribeRefusal = Json (*)(const Refusal&);

Exchange read_openai_chat(const Json& body, const ModelCard& model);
Exchange read_openai_completion(const Json& body, const ModelCard& model);
Exchange read_openai_response(const Json& body, const ModelCard& model);
Json openai_refusal(const Refusal& refusal);

Exchange read_anthropic_message(const Json& body, const ModelCard& model);
Json anthropic_refusal(const Refusal& refusal);

Exchange read_llama_infill(const Json& body, const ModelCard& model);
Exchange read_llama_completion(const Json& body, const ModelCard& model);

Exchange read_ollama_chat(const Json& body, const ModelCard& model);
Exchange read_ollama_generate(const Json& body, const ModelCard& model);
// Such a request only asks that the model be loaded or unloaded, and its answer gives that as the reason.
bool ollama_has_no_prompt(const Json& body);
Json ollama_without_reply(const ModelCard& model, std::string_view reason);
Json ollama_refusal(const Refusal& refusal);
Json ollama_version();

}  // namespace ridge::server
