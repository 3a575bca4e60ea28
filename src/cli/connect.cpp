// `ridge connect`: the settings that connect an agent to a server.

#include <algorithm>

#include "base/operating_system.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/flag_groups.h"
#include "cli/remote_server.h"
#include "hub/url.h"
#include "runtime/json.h"
#include "server/page/clients.h"

namespace ridge {
namespace {

constexpr uint32_t kAssumedContext = 32768;

struct ConnectOptions {
  std::optional<std::string> client;
  std::optional<std::string> model;
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  std::optional<std::string> url;
  std::optional<std::string> api_key;
  std::optional<uint32_t> context;
  server::Shell shell = is_windows() ? server::Shell::PowerShell : server::Shell::Sh;
  bool json = false;
};

void declare(Flags& flags, ConnectOptions& options) {
  flags.text("CLIENT", options.client, "claude, codex, opencode, qwen, aider, open-webui or openai");
  flags.text("-m,--model", options.model, "The model to ask for [the server's default, or the one that is loaded]");
  const Flag& host = flags.path("--host", options.host, "The server's address [127.0.0.1]").shown_as("ADDRESS");
  const Flag& port = flags.whole("--port", options.port, 1, UINT16_MAX, "Its port [8080]");
  flags.text("--url", options.url, "Both at once, as behind a reverse proxy").excludes(host).excludes(port);
  flags.text("--api-key", options.api_key, "The server's key; it is not printed [$RIDGE_API_KEY]");
  flags.whole("-c,--context", options.context, 1, kLongestContext, "The context size to tell the agent [the server's]");
  flags.value("--shell", "NAME", "The commands' syntax: sh or powershell [powershell on Windows]",
              [&](FlagValue given) {
                const std::optional<server::Shell> shell = server::shell_named(given.text);
                if (!shell) given.refuse("sh or powershell");
                options.shell = *shell;
              });
  declare_json(flags, options.json);
  ignore_load_flags(flags);
}

std::string read_origin(const ConnectOptions& options) {
  const bool is_version_6 = options.host.find(':') != std::string::npos;
  std::string origin = options.url.value_or(
      format_text("http://{}:{}", is_version_6 ? "[" + options.host + "]" : options.host, options.port));
  origin.erase(origin.find_last_not_of('/') + 1);
  if (origin.ends_with("/v1")) origin.resize(origin.size() - 3);
  if (!hub::Url::parse(origin)) {
    throw InputError("'{}' is not a server's address; write it as http://HOST:PORT", printable(origin));
  }
  return origin;
}

server::ClientSettings settings_for(const ConnectOptions& options, const server::Connection& connection) {
  std::string names;
  for (const server::ClientSettings& client : server::client_settings(connection)) {
    if (client.name == options.client) return client;
    names += (names.empty() ? "" : ", ") + client.name;
  }
  if (!options.client) throw InputError("no client was named; choose from {}", names);
  throw InputError("'{}' is not a known client; choose from {} (openai suits most other clients)",
                   printable(*options.client), names);
}

// For a server that has no default: its only chat model, or the only one that is loaded.
std::string choose_model(RemoteServer& remote) {
  std::vector<std::string> names, loaded;
  for (const Json& model : remote.ask("/api/tags")["models"].items()) {
    const std::vector<Json> capabilities = model["capabilities"].items();
    if (std::ranges::count(capabilities, "completion", &Json::str) != 0) names.push_back(model["name"].str());
  }
  for (const Json& model : remote.ask("/api/ps")["models"].items()) {
    if (std::ranges::count(names, model["name"].str()) != 0) loaded.push_back(model["name"].str());
  }
  if (names.empty()) throw InputError("the server has no chat model; download one there with `ridge pull`");
  if (names.size() == 1) return names.front();
  if (loaded.size() == 1) return loaded.front();
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  throw InputError("the server has several models; choose one with --model: {}", printable(list, 2000));
}

// Agents must know the context to compact in time, and only loading the model shows how much fits.
uint32_t ask_for_context(RemoteServer& remote, const std::string& model) {
  if (remote.describe(model)["loaded"].is_false()) {
    note(format_text("loading {} to see how long a context fits", printable(model)));
    remote.ask("/api/generate", {{"model", model}, {"stream", false}});
  }
  const Json description = remote.describe(model);
  if (!description["context_length"].is_number()) throw ServerTrouble("does not say how long the context is");
  return description.whole("context_length", 1, kLongestContext).value_or(0);
}

void ask_server(const ConnectOptions& options, RemoteServer& remote, server::Connection& connection) {
  if (remote.describe(connection.model).is_null()) {
    if (options.model) {
      throw InputError("the server has no model '{}'; `ridge list` there shows the names", printable(*options.model));
    }
    connection.model = choose_model(remote);
    note(format_text("these settings use {}; --model chooses another", printable(connection.model)));
  }
  const std::vector<Json> inputs = remote.describe(connection.model)["input_modalities"].items();
  connection.sees = std::ranges::count(inputs, "image", &Json::str) != 0;
  if (!options.context) connection.context = ask_for_context(remote, connection.model);
}

int run(const ConnectOptions& options) {
  server::Connection connection{.origin = read_origin(options),
                                .model = options.model.value_or(std::string(server::kAnyModel)),
                                .context = options.context.value_or(kAssumedContext),
                                .shell = options.shell};
  const bool names_model = settings_for(options, connection).names_model;
  RemoteServer remote(connection.origin, options.api_key);
  try {
    if (names_model) {
      ask_server(options, remote, connection);
    } else {
      remote.ask("/v1/models");  // to learn whether it wants a key
    }
  } catch (const ServerTrouble& trouble) {
    const std::string assumption =
        names_model && !options.context
            ? format_text(", so a context of {} is assumed; -c gives another", kAssumedContext)
            : "";
    note(format_text("{} {}{}", connection.origin, trouble.what(), assumption));
  }
  connection.needs_key = remote.needs_key();

  const server::ClientSettings client = settings_for(options, connection);
  if (!options.json) note(client.place + (connection.needs_key ? " Set RIDGE_API_KEY to the server's key first." : ""));
  print(options.json ? as_json(client).dump() + "\n" : client.text);
  return 0;
}

}  // namespace

Action connect_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
