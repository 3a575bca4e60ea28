#include "cli/serve_options.h"

#include <algorithm>

#include "base/duration.h"
#include "cli/flag_groups.h"
#include "cli/loading.h"
#include "cli/model_settings.h"
#include "runtime/model_facts.h"

namespace ridge {
namespace {

constexpr double kUsualKeepAlive = 300;

// These apply to each request, and so need no load of their own.
constexpr std::string_view kPresetKeys[] = {"system", "message", "stop", "default-max-tokens", "reasoning-effort"};

double parse_keep_alive(FlagValue given) {
  const std::optional<double> seconds = parse_duration(given.text);
  if (!seconds) given.refuse("seconds, a time such as 10m, or -1");
  return *seconds < 0 ? kForEver : *seconds;
}

std::string real_path(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::path file = std::filesystem::canonical(path, ignored);
  return (file.empty() ? path : file).string();
}

// With the tower's file, so that a loaded model is loaded anew once its tower has been downloaded.
Digest key_of(const hub::CatalogueEntry& model, const ChatSettings& chat, const std::filesystem::path& tower) {
  Digest key = Digest().then(real_path(model.path)).then(chat.chat_template.value_or("")).then(real_path(tower));
  for (const hub::StoredSetting& setting : model.settings) {
    if (std::ranges::count(kPresetKeys, setting.key) > 0) continue;
    key = key.then(setting.key);
    for (const std::string& value : setting.values) key = key.then(value);
  }
  return key;
}

// A file that cannot be read is refused when it is loaded.
std::optional<ModelKind> kind_of(const hub::CatalogueEntry& model) {
  try {
    return model_facts(model.path).kind;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

void declare_serving(Flags& flags, ServeOptions& options) {
  flags
      .value("MODEL", "", "The models to serve, as names, files or folders [all that `ridge list` shows]",
             [&](FlagValue given) { options.models.push_back(parse_path(given)); })
      .is_repeated = true;
  declare_config(flags);
  flags.value("--keep-alive", "SECONDS", "Unload a model after this idle time; -1 is never [300, or -1 with MODEL]",
              [&](FlagValue given) { options.keep_alive = parse_keep_alive(given); });
  flags.path("--host", options.host, "The address to listen on [127.0.0.1]").shown_as("ADDRESS");
  flags.whole("--port", options.port, 0, UINT16_MAX, "The port; 0 takes any that is free [8080]");
  const Flag& key = flags.text("--api-key", options.api_key, "Require this key on every route but /health");
  flags.path("--api-key-file", options.api_key_file, "The same, from a file that other users cannot see").excludes(key);
  flags.repeated("--allow-host", "NAME", options.allowed_hosts, "Answer to this host name too; may be repeated");
  flags.repeated("--allow-origin", "ORIGIN", options.allowed_origins,
                 "Let this site's pages call the server (CORS); may be repeated");
  flags.text("--alias", options.alias, "The first model's name in replies and lists [its file's]");
  flags.whole("--parallel", options.clients.parallel, 1, 256, "Requests that a model runs at once [8]");
  flags.whole("--queue", options.clients.queue, 0, 256, "Requests that may wait beyond those [64]");
  flags.whole("-n,--max-tokens", options.max_tokens, 1, UINT32_MAX, "Caps every reply [until the context is full]");
  flags.whole("--stop-timeout", options.stop_timeout_seconds, 0, UINT32_MAX,
              "Seconds that SIGTERM waits for open requests [30]");
  flags.whole("--keep-awake", options.load.device.keep_awake_seconds, 0, UINT32_MAX,
              "Seconds after the last request that the GPU is kept from suspending [1800]");
  flags.path("--template", options.template_file, "A Jinja or Go chat template, in place of the model's");
  declare_tower(flags, options.tower);
  const Flag& think = flags.toggle("--think", options.thinking, true, "Think unless a request says not to");
  flags.toggle("--no-think", options.thinking, false, "Think only if a request says to").excludes(think);
  flags.toggle("--log-requests", options.logs_requests, true, "Log each request's body, prompts included");
  declare_json(flags, options.json);
  flags.heading("Prefix cache");
  flags.bytes_or_zero("--cache-vram", options.clients.cache_vram,
                      "VRAM beyond one context [a quarter of what is left]");
  flags.bytes_or_zero("--cache-ram", options.cache.ram_bytes,
                      "RAM for what VRAM cannot hold [a quarter of it, up to 8G]");
  const Flag& folder =
      flags.path("--state-dir", options.cache.folder, "Keep the cache here across restarts").shown_as("FOLDER");
  flags.bytes_or_zero("--cache-disk", options.cache.disk_bytes, "The most that this folder may hold [32G]")
      .needs(folder);
  declare_load(flags, options.load);
  declare_sampling(flags, options.sampling);
  declare_preset(flags, options.preset);
  declare_drafts(flags, options.drafts);
}

RecipeMaker::RecipeMaker(const ServeOptions& server, const Flags& given, const CacheSpace& cache)
    : server_(server),
      given_(given),
      cache_(cache),
      given_chat_(read_chat_settings(server.template_file, server.thinking)) {}

SharedRecipe RecipeMaker::operator()(const hub::CatalogueEntry& model) const {
  const ServeOptions own = options_for(model, declare_serving, given_);
  const bool is_named = !server_.models.empty();
  const ChatSettings chat = given_chat_.chat_template ? ChatSettings{given_chat_.chat_template, own.thinking}
                                                      : read_chat_settings(own.template_file, own.thinking);
  ManyClients clients = own.clients;
  clients.queue = server_.most_requests();  // the server's queue is the one that refuses
  clients.cache = cache_;
  const TowerSettings tower = locate_tower(own.tower, model.path, Fetch::Nothing);
  const std::optional<std::filesystem::path> seen_with = tower_file(model.path, tower);
  return std::make_shared<ModelRecipe>(ModelRecipe{
      .entry = model,
      .key = key_of(model, chat, seen_with.value_or("")),
      .kind = kind_of(model),
      .sees = seen_with.has_value(),
      .tower = tower,
      .chat = chat,
      .settings = {.name = model.name,
                   .load = own.load,
                   .sampling = own.sampling,
                   .max_tokens = own.max_tokens,
                   .use = clients},
      .open_drafts = [drafts =
                          own.drafts](const Checkpoint& base) { return open_drafts(drafts, base, Fetch::Nothing); },
      .preset = own.preset,
      .keep_alive = own.keep_alive.value_or(is_named ? kForEver : kUsualKeepAlive),
      .is_essential = is_named});
}

}  // namespace ridge
