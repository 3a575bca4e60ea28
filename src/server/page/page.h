#pragma once

// The chat page for `/`.

#include "server/http.h"

namespace ridge::server {

// It is one document. Its policy lets it call nothing but this server, and turn no string into markup.
HttpResponse page();

}  // namespace ridge::server
