#pragma once

// The settings that point each coding agent at a server.

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/json.h"

namespace ridge::server {

// A server as its clients see it.
struct Connection {
  std::string origin;  // "http://127.0.0.1:8080"; must need no quoting in a shell, JSON or TOML
  uint32_t context = 0;
  bool needs_key = false;  // settings name the variable RIDGE_API_KEY, and never hold the key
};

struct ClientSettings {
  std::string name;   // for `ridge connect`
  std::string title;  // the product's own
  std::string place;  // where the text goes, as a sentence
  std::string text;
};

std::vector<ClientSettings> client_settings(const Connection& connection);

Json as_json(const ClientSettings& settings);

}  // namespace ridge::server
