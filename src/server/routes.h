#pragma once

// Which adapter reads the body of a request to which path.

#include <string>
#include <string_view>

#include "server/api/apis.h"

namespace ridge::server {

using ReadRequest = Exchange (*)(const Json&, const ModelCard&);

// Clients disagree on whether a base address ends in /v1, and users cannot tell which kind theirs is.
std::string canonical_path(std::string_view path);

// For canonical paths. Each is null unless the route generates a reply, or counts a prompt's tokens.
ReadRequest generating_route(std::string_view path);
ReadRequest counting_route(std::string_view path);

// Both throw InputError.
Json parse_body(std::string_view text);
Request read_request(std::string_view path, std::string_view body, bool model_sees);

}  // namespace ridge::server
