#pragma once

// The settings that point each coding agent at a server.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/json.h"

namespace ridge::server {

// The name under which a server that was started with a model answers with that one.
inline constexpr std::string_view kAnyModel = "ridge";

enum class Shell { Sh, PowerShell };

// "sh" or "powershell".
std::optional<Shell> shell_named(std::string_view name);

// A server as its clients see it.
struct Connection {
  std::string origin;  // "http://127.0.0.1:8080"
  std::string model{kAnyModel};
  uint32_t context = 0;
  bool sees = false;
  bool needs_key = false;   // settings name the variable RIDGE_API_KEY, and never hold the key
  Shell shell = Shell::Sh;  // on the client's machine
};

struct ClientSettings {
  std::string name;   // for `ridge connect`
  std::string title;  // the product's own
  std::string place;  // where the text goes, as a sentence
  std::string text;
  bool names_model = false;  // otherwise the client lists the server's models itself
};

// Throws InputError if the origin would need quoting in a shell, JSON or TOML, or the model's name cannot be printed.
std::vector<ClientSettings> client_settings(const Connection& connection);

Json as_json(const ClientSettings& settings);

// Answers /v1/connect, whose body holds the origin, the model, its context, whether it sees, and the shell.
Json describe_clients(const Json& body, bool needs_key);

}  // namespace ridge::server
