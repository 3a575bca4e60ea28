// `ridge serve`: the HTTP server.

#include <algorithm>
#include <utility>

#include "base/background_log.h"
#include "base/stop_signal.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/exit_status.h"
#include "cli/flag_groups.h"
#include "cli/loading.h"
#include "cli/setting_flags.h"
#include "measure/stopwatch.h"
#include "runtime/loaded_model.h"
#include "server/service.h"

namespace ridge {
namespace {

constexpr double kSecondsForLastWords = 2;  // in which clients can read that their requests were cancelled

struct ServeOptions {
  std::string model;
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  std::optional<std::string> api_key;
  std::string api_key_file;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> allowed_origins;
  std::optional<std::string> alias;
  uint32_t max_tokens = UINT32_MAX;
  uint32_t stop_timeout_seconds = 30;
  std::string template_file;
  std::optional<bool> thinking;
  bool logs_requests = false;
  bool json = false;
  ManyClients clients;
  LoadSettings load;
  SamplingChoices sampling;
  DraftOptions drafts;
};

void declare(Flags& flags, ServeOptions& options) {
  declare_model(flags, options.model).required();
  flags.path("--host", options.host, "The address to listen on [127.0.0.1]").shown_as("ADDRESS");
  flags.whole("--port", options.port, 0, UINT16_MAX, "The port; 0 takes any that is free [8080]");
  const Flag& key = flags.text("--api-key", options.api_key, "Require this key on every route but /health");
  flags.path("--api-key-file", options.api_key_file, "The same, from a file that other users cannot see").excludes(key);
  flags.repeated("--allow-host", "NAME", options.allowed_hosts, "Answer to this host name too; may be repeated");
  flags.repeated("--allow-origin", "ORIGIN", options.allowed_origins,
                 "Let this site's pages call the server (CORS); may be repeated");
  flags.text("--alias", options.alias, "The model's name in replies and lists [its file's]");
  flags.whole("--parallel", options.clients.parallel, 1, 256, "Requests that run at once [8]");
  flags.whole("--queue", options.clients.queue, 0, 256, "Requests that may wait beyond those [64]");
  flags.whole("-n,--max-tokens", options.max_tokens, 1, UINT32_MAX, "Caps every reply [until the context is full]");
  flags.whole("--stop-timeout", options.stop_timeout_seconds, 0, UINT32_MAX,
              "Seconds that SIGTERM waits for open requests [30]");
  flags.whole("--keep-awake", options.load.device.keep_awake_seconds, 0, UINT32_MAX,
              "Seconds after the last request that the GPU is kept from suspending [1800]");
  flags.path("--template", options.template_file, "A Jinja chat template to use instead of the model's");
  const Flag& think = flags.toggle("--think", options.thinking, true, "Think unless a request says not to");
  flags.toggle("--no-think", options.thinking, false, "Think only if a request says to").excludes(think);
  flags.toggle("--log-requests", options.logs_requests, true, "Log each request's body, prompts included");
  declare_json(flags, options.json);
  flags.heading("Prefix cache");
  flags.bytes_or_zero("--cache-vram", options.clients.cache_vram,
                      "VRAM beyond one context [a quarter of what is left]");
  flags.bytes_or_zero("--cache-ram", options.clients.cache_ram,
                      "RAM for what VRAM cannot hold [a quarter of it, up to 8G]");
  const Flag& folder =
      flags.path("--state-dir", options.clients.state_folder, "Keep the cache here across restarts").shown_as("FOLDER");
  flags.bytes_or_zero("--cache-disk", options.clients.cache_disk, "The most that this folder may hold [32G]")
      .needs(folder);
  declare_load(flags, options.load);
  declare_sampling(flags, options.sampling);
  declare_drafts(flags, options.drafts);
}

server::Access read_access(const ServeOptions& options) {
  server::Access access{options.host, std::nullopt, options.allowed_hosts, options.allowed_origins};
  if (options.api_key) access.api_key = server::clean_api_key(*options.api_key, "--api-key");
  if (const std::string& path = options.api_key_file; !path.empty()) {
    access.api_key = server::clean_api_key(read_text_file(path), text_file_name(path));
  }
  return access;
}

std::string model_name(const ServeOptions& options, const Checkpoint& checkpoint) {
  if (options.alias) return *options.alias;
  if (!std::filesystem::exists(options.model)) return options.model;
  const std::filesystem::path path = std::filesystem::absolute(checkpoint.path()).lexically_normal();
  if (checkpoint.container() != Container::Safetensors) return path.stem();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

ModelSettings model_settings(const ServeOptions& options, const Checkpoint& checkpoint) {
  return {.name = model_name(options, checkpoint),
          .load = options.load,
          .drafts = open_drafts(options.drafts, checkpoint),
          .sampling = options.sampling,
          .max_tokens = options.max_tokens,
          .use = options.clients};
}

void announce(const ServeOptions& options, LoadedModel& model, uint16_t port) {
  const Capacity& capacity = model.placement().load_options().capacity;
  const bool is_recurrent = model.placement().plan().state().recurrent_bytes_per_slot > 0;
  const std::optional<uint64_t> disk_bytes = model.cache_disk_bytes();
  note(format_text("{} requests at once share {} tokens{}; the cache may take {} of RAM{}", capacity.spans,
                   uint64_t{capacity.pages} * kPageTokens,
                   is_recurrent ? format_text(" and {} recurrent states", capacity.slots) : "",
                   format_bytes(model.cache_ram_bytes()),
                   disk_bytes ? format_text(" and {} of disk", format_bytes(*disk_bytes)) : ""));
  if (!server::is_loopback(options.host) && !options.api_key && options.api_key_file.empty()) {
    note("anyone who can reach this address can use the model; guard it with --api-key");
  }
  const ModelCard& card = model.generator().card();
  const bool is_version_6 = options.host.find(':') != std::string::npos;
  const std::string address = format_text("http://{}:{}", is_version_6 ? "[" + options.host + "]" : options.host, port);
  note(format_text("serving {} at {}", card.name, address));
  if (options.json) print(Json{{"url", address}, {"model", card.name}, {"context", card.context}}.dump() + "\n");
}

int shut_down(const ServeOptions& options, StopReason reason, server::HttpServer& http, Generator& generator,
              BackgroundLog& log) {
  const Stopwatch stopping;
  const uint32_t patience = reason == StopReason::Terminate ? options.stop_timeout_seconds : 0;
  if (patience > 0) {
    log.add(format_text("the open requests have {} s to finish; a second signal stops at once", patience));
  }
  generator.close(std::chrono::seconds(patience));
  http.stop(std::chrono::duration<double>(std::max(patience - stopping.seconds(), kSecondsForLastWords)));
  if (const Message failure = generator.status().failure; !failure.empty()) {
    // An exception would be printed directly, and an unread log would then keep the process from ending.
    log.add("ridge: " + failure.text(flag_name));
    return kFailedStatus;
  }
  return reason == StopReason::Interrupt ? kInterruptedStatus : 0;
}

int run(const ServeOptions& options) {
  const server::Access access = read_access(options);
  OpenedModel opened(open_checkpoint(options.model, ModelCheck::Replies),
                     read_chat_settings(options.template_file, options.thinking));
  server::HttpServer http(options.host, options.port);
  const ModelSettings settings = model_settings(options, opened.checkpoint);

  BackgroundLog log([](std::string_view line) { note(std::string(line)); });
  // Until the model is loaded, a signal ends the process at once. Only a request can fail, and those come later.
  std::optional<StopSignal> stop;
  Observer observer = console_observer([&log](const Message& line) { log.add(line.text(flag_name)); });
  observer.failed = [&stop] { stop->request(); };
  const auto model = std::make_shared<LoadedModel>(std::move(opened), settings, observer);
  stop.emplace();

  server::Service service({access, options.logs_requests, std::bind_front(&BackgroundLog::add, &log), flag_name},
                          generator_of(model));
  announce(options, *model, http.port());
  http.start({[&](const server::HttpRequest& request) { return service.screen(request); },
              [&](server::HttpRequest& request) { return service.admit(request); },
              [&](const server::HttpRequest& request) { return service.answer(request); }},
             size_t{options.clients.parallel} + options.clients.queue);
  return shut_down(options, stop->wait(), http, model->generator(), log);
}

}  // namespace

Action serve_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
