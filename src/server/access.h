#pragma once

// Who may use the server: host names, other sites' pages and the API key.

#include <optional>
#include <string>
#include <vector>

#include "server/http.h"
#include "server/refusal.h"

namespace ridge::server {

struct Access {
  std::string listening_host;
  std::optional<std::string> api_key;
  std::vector<std::string> hosts;    // further names under which it may be reached; "*" is any
  std::vector<std::string> origins;  // other sites whose pages may call it; "*" is any

  // Stops other sites' pages, whether they call the server directly or through a name of their own that leads here.
  std::optional<Refusal> check_site(const HttpRequest& request, SettingNames names = plain_name) const;
  std::optional<Refusal> check_key(const HttpRequest& request) const;

  // What lets a listed site's page read the response. Empty for any other request.
  Headers sharing_headers(const HttpRequest& request) const;
};

// Without the white space around it. Throws InputError, naming `source`, if no client could send what is left.
std::string clean_api_key(std::string_view text, std::string_view source);

bool is_loopback(std::string_view host);

}  // namespace ridge::server
