// `ridge connect`: the settings that connect an agent to a server.

#include <algorithm>
#include <cctype>

#include "base/environment.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/flag_groups.h"
#include "hub/http.h"
#include "runtime/json.h"
#include "server/page/clients.h"

namespace ridge {
namespace {

constexpr uint32_t kAssumedContext = 32768;
constexpr size_t kLargestModelList = 1 << 20;

struct ConnectOptions {
  std::optional<std::string> client;
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  std::optional<std::string> url;
  std::optional<std::string> api_key;
  std::optional<uint32_t> context;
  bool json = false;
};

void declare(Flags& flags, ConnectOptions& options) {
  flags.text("CLIENT", options.client, "claude, codex, opencode, qwen, aider, open-webui or openai");
  const Flag& host = flags.path("--host", options.host, "The server's address [127.0.0.1]").shown_as("ADDRESS");
  const Flag& port = flags.whole("--port", options.port, 1, UINT16_MAX, "Its port [8080]");
  flags.text("--url", options.url, "Both at once, as behind a reverse proxy").excludes(host).excludes(port);
  flags.text("--api-key", options.api_key, "The server's key; it is not printed [$RIDGE_API_KEY]");
  flags.whole("-c,--context", options.context, 1, kLongestContext, "The context size to tell the agent [the server's]");
  declare_json(flags, options.json);
  ignore_load_flags(flags);
}

// The address goes into shell commands, JSON and TOML as it is, so it may hold nothing that needs quoting.
std::string read_origin(const ConnectOptions& options) {
  const bool is_version_6 = options.host.find(':') != std::string::npos;
  std::string origin = options.url.value_or(
      format_text("http://{}:{}", is_version_6 ? "[" + options.host + "]" : options.host, options.port));
  origin.erase(origin.find_last_not_of('/') + 1);
  if (origin.ends_with("/v1")) origin.resize(origin.size() - 3);
  const auto is_plain = [](char byte) {
    return std::isalnum(static_cast<uint8_t>(byte)) || std::string_view(":/[]._~%-").find(byte) != std::string::npos;
  };
  if (!std::ranges::all_of(origin, is_plain) || !hub::Url::parse(origin)) {
    throw InputError("'{}' is not a server's address; write it as http://HOST:PORT", printable(origin));
  }
  return origin;
}

// Agents must know the context to compact in time, and only the running server knows how much fitted.
void ask_for_context(const ConnectOptions& options, server::Connection& connection) {
  const hub::Url url = *hub::Url::parse(connection.origin + "/v1/models");
  std::string body, trouble = "does not answer as a Ridge server does";
  const auto keep = [&](std::string_view data) {
    if (body.append(data).size() > kLargestModelList) throw Error("the list of models is too long");
  };
  const auto ask = [&](const std::string& key) {
    return hub::http_get(
               {.url = url, .token = key, .token_origin = url.origin(), .avoids_proxy = true, .on_data = keep})
        .status;
  };
  try {
    int status = ask(options.api_key.value_or(""));
    connection.needs_key |= status == 401;
    // The key from the environment goes only to a server that asks for one.
    const std::optional<std::string> exported_key = environment_variable("RIDGE_API_KEY");
    if (status == 401 && !options.api_key && exported_key) status = ask(*exported_key);
    if (status == 401) trouble = "wants the right key in --api-key or RIDGE_API_KEY";
    for (const Json& model : Json::parse_object(body)["data"].items()) {
      connection.context = model.whole("context_length", 1, kLongestContext).value_or(0);
    }
  } catch (const Error&) {
    trouble = "cannot be reached";
  }
  if (connection.context != 0) return;
  connection.context = kAssumedContext;
  note(format_text("{} {}, so a context of {} is assumed; -c gives another", connection.origin, trouble,
                   kAssumedContext));
}

int run(const ConnectOptions& options) {
  server::Connection connection{read_origin(options), options.context.value_or(0), options.api_key.has_value()};
  std::string names;
  bool is_known = false;
  for (const server::ClientSettings& client : server::client_settings(connection)) {
    names += (names.empty() ? "" : ", ") + client.name;
    is_known |= client.name == options.client;
  }
  if (!options.client) throw InputError("no client was named; choose from {}", names);
  if (!is_known) {
    throw InputError("'{}' is not a known client; choose from {} (openai suits most other clients)",
                     printable(*options.client), names);
  }

  if (!options.context) ask_for_context(options, connection);
  for (const server::ClientSettings& client : server::client_settings(connection)) {
    if (client.name != options.client) continue;
    if (!options.json)
      note(client.place + (connection.needs_key ? " Set RIDGE_API_KEY to the server's key first." : ""));
    print(options.json ? as_json(client).dump() + "\n" : client.text);
  }
  return 0;
}

}  // namespace

Action connect_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
