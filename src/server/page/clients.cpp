#include "server/page/clients.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/printable.h"
#include "base/text_format.h"
#include "base/utf8.h"

namespace ridge::server {
namespace {

constexpr uint32_t kLongestReply = 32'000;
constexpr size_t kLongestName = 1000;

bool is_plain(std::string_view text, std::string_view signs) {
  return std::ranges::all_of(text, [&](char byte) {
    return std::isalnum(static_cast<uint8_t>(byte)) || signs.find(byte) != std::string_view::npos;
  });
}

std::string for_sh(const std::string& text) {
  if (is_plain(text, ":/._-")) return text;
  std::string quoted = "'";
  for (const char byte : text) quoted += byte == '\'' ? R"('\'')" : std::string(1, byte);
  return quoted + "'";
}

// It is all ASCII, because PowerShell reads a pipe in the console's code page, and also takes curly quotes for quotes.
std::string for_powershell(const std::string& text) {
  std::string quoted = "\"";
  for (size_t at = 0; at < text.size();) {
    const unicode::Character character = unicode::decode(text, at);
    if (character.code > 0x7f) {
      quoted += format_text("$([char]::ConvertFromUtf32({:#x}))", static_cast<uint32_t>(character.code));
    } else {
      if (std::string_view("\"$`").find(text[at]) != std::string_view::npos) quoted += '`';
      quoted += text[at];
    }
    at += character.size;
  }
  return quoted + '"';
}

// TOML's strings are written in the same way.
std::string for_json(const std::string& text) { return Json(text).dump(); }

std::string for_reader(const std::string& text) { return text; }

// Each pattern takes the origin, the context, the longest reply, the key, the model, the model after its provider, and
// the model's abilities as OpenCode wants them: it sends no image unless it is told that it may.
struct Client {
  std::string_view name;
  std::string_view title;
  std::string_view place;
  std::string_view key;     // how the client is told to read the key
  std::string_view no_key;  // most clients insist on having one
  std::string_view pattern;
  std::string (*quote)(const std::string& model) = for_sh;
  std::string_view provider;
};

constexpr std::string_view kInShell = "Run this in a shell.";
constexpr std::string_view kShellKey = R"("$RIDGE_API_KEY")";

constexpr Client kClients[] = {
    // Claude Code's subagents and background tasks ask for the three other models.
    {"claude", "Claude Code", kInShell, kShellKey, "none", R"(export ANTHROPIC_BASE_URL='{0}'
export ANTHROPIC_AUTH_TOKEN={3}
export ANTHROPIC_MODEL={4}
export ANTHROPIC_DEFAULT_HAIKU_MODEL={4}
export ANTHROPIC_DEFAULT_SONNET_MODEL={4}
export ANTHROPIC_DEFAULT_OPUS_MODEL={4}
export CLAUDE_CODE_MAX_CONTEXT_TOKENS={1}
export CLAUDE_CODE_MAX_OUTPUT_TOKENS={2}
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
claude
)"},
    {"codex", "Codex", "Put this at the top of ~/.codex/config.toml.",
     "model_providers.ridge.env_key = \"RIDGE_API_KEY\"\n", "",
     R"(model = {4}
model_provider = "ridge"
model_context_window = {1}
model_providers.ridge.name = "Ridge"
model_providers.ridge.base_url = "{0}/v1"
model_providers.ridge.wire_api = "responses"
{3})",
     for_json},
    {"opencode", "OpenCode", "Save this as opencode.json in the project.", "{env:RIDGE_API_KEY}", "none", R"({{
  "model": {5},
  "provider": {{
    "ridge": {{
      "npm": "@ai-sdk/openai-compatible",
      "name": "Ridge",
      "options": {{"baseURL": "{0}/v1", "apiKey": "{3}"}},
      "models": {{{4}: {{"limit": {{"context": {1}, "output": {2}}}{6}}}}}
    }}
  }}
}}
)",
     for_json, "ridge/"},
    {"qwen", "Qwen Code", kInShell, kShellKey, "none", R"(export OPENAI_BASE_URL='{0}/v1'
export OPENAI_API_KEY={3}
export OPENAI_MODEL={4}
qwen
)"},
    {"aider", "Aider", kInShell, kShellKey, "none", R"(export OPENAI_API_BASE='{0}/v1'
export OPENAI_API_KEY={3}
aider --model {5} --no-show-model-warnings
)",
     for_sh, "openai/"},
    {"open-webui", "Open WebUI", "Run this in a shell, or add the address under Admin Settings, Connections.",
     kShellKey, "none", R"(export OPENAI_API_BASE_URL='{0}/v1'
export OPENAI_API_KEY={3}
open-webui serve --port 3000
)"},
    {"openai", "Any OpenAI client", "Enter these in the client's settings for an OpenAI-compatible provider.",
     "the server's key", "none", R"(Base URL: {0}/v1
API key: {3}
Model: {4}
Context window: {1}
)",
     for_reader},
};

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

// Each line stands alone, since `| Invoke-Expression` runs them one by one.
ClientSettings fill_in(Client client, const Connection& connection) {
  std::string pattern(client.pattern), place(client.place);
  if (connection.shell == Shell::PowerShell) {
    place = replaced(replaced(place, "a shell", "PowerShell"), "~/.codex/", R"(%USERPROFILE%\.codex\)");
    if (client.quote == for_sh) {
      pattern = replaced(replaced(pattern, "export ", "$env:"), "=", " = ");
      // PowerShell 5 lets a quote in an argument end that argument.
      pattern = replaced(pattern, "aider --model {5}", "$env:AIDER_MODEL = {5}\naider");
      client.key = "$env:RIDGE_API_KEY";
      client.no_key = R"("none")";
      client.quote = for_powershell;
    }
  }
  // Agents take the longest reply off the context before they decide when to compact.
  const uint32_t reply = std::clamp(connection.context / 4, 1U, kLongestReply);
  const std::string_view abilities =
      connection.sees ? R"(, "attachment": true, "modalities": {"input": ["text", "image"], "output": ["text"]})" : "";
  const std::string_view key = connection.needs_key ? client.key : client.no_key;
  const std::string model = client.quote(connection.model);
  const std::string routed_model = client.quote(std::string(client.provider) + connection.model);
  const std::string text = vformat_text(pattern, std::make_format_args(connection.origin, connection.context, reply,
                                                                       key, model, routed_model, abilities));
  return {std::string(client.name), std::string(client.title), place, text,
          pattern.find("{4}") != std::string::npos || !client.provider.empty()};
}

}  // namespace

std::optional<Shell> shell_named(std::string_view name) {
  if (name == "sh") return Shell::Sh;
  if (name == "powershell") return Shell::PowerShell;
  return std::nullopt;
}

std::vector<ClientSettings> client_settings(const Connection& connection) {
  if (!is_plain(connection.origin, ":/[]._~%-")) {
    throw InputError("'{}' is not a server's address; write it as http://HOST:PORT", printable(connection.origin));
  }
  if (connection.model.empty() || printable(connection.model, kLongestName) != connection.model) {
    throw InputError("'{}' cannot be a model's name in an agent's settings; give the model an alias",
                     printable(connection.model));
  }
  std::vector<ClientSettings> all;
  for (const Client& client : kClients) all.push_back(fill_in(client, connection));
  return all;
}

Json as_json(const ClientSettings& settings) {
  return {{"name", settings.name}, {"title", settings.title}, {"place", settings.place}, {"text", settings.text}};
}

Json describe_clients(const Json& body, bool needs_key) {
  const std::optional<Shell> shell = shell_named(body.text("shell").value_or("sh"));
  if (!shell) throw InputError("the body's 'shell' is not known; give sh or powershell");
  const Connection connection{.origin = body.text("origin").value_or(""),
                              .model = body.text("model").value_or(std::string(kAnyModel)),
                              .context = static_cast<uint32_t>(body.whole("context", 1, UINT32_MAX).value_or(0)),
                              .sees = body.flag("vision").value_or(false),
                              .needs_key = needs_key,
                              .shell = *shell};
  if (connection.origin.empty() || connection.context == 0) {
    throw InputError("the body lacks 'origin' or 'context'; give the server's address and the model's context length");
  }
  std::vector<Json> clients;
  for (const ClientSettings& settings : client_settings(connection)) clients.push_back(as_json(settings));
  return {{"clients", clients}, {"needs_key", needs_key}};
}

}  // namespace ridge::server
