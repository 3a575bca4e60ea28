#pragma once

// The chat page for `/`.

#include "runtime/model_card.h"
#include "server/http.h"

namespace ridge::server {

// It is one document, and its policy lets it call nothing but this server.
HttpResponse page(const ModelCard& model, bool needs_key);

}  // namespace ridge::server
