// `ridge serve`: the HTTP server.

#include <algorithm>
#include <map>

#include "base/background_log.h"
#include "base/error.h"
#include "base/resources.h"
#include "base/stop_signal.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/exit_status.h"
#include "cli/flag_groups.h"
#include "cli/loading.h"
#include "engine/speculation/head_state.h"
#include "graph/kv_modes.h"
#include "graph/ngrams.h"
#include "model/corrections.h"
#include "runtime/placement.h"
#include "server/service.h"

namespace ridge {
namespace {

constexpr uint64_t kLargestDefaultRam = uint64_t{8} << 30;
constexpr uint64_t kDefaultDisk = uint64_t{32} << 30;
constexpr size_t kTableSample = 1 << 16;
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
  uint32_t parallel = 8;
  uint32_t queue = 64;
  uint32_t max_tokens = UINT32_MAX;
  uint32_t stop_timeout_seconds = 30;
  std::string template_file;
  std::optional<bool> thinking;
  bool logs_requests = false;
  bool json = false;
  std::optional<uint64_t> cache_vram;
  std::optional<uint64_t> cache_ram;
  std::optional<uint64_t> cache_disk;
  std::string state_folder;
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
  flags.whole("--parallel", options.parallel, 1, 256, "Requests that run at once [8]");
  flags.whole("--queue", options.queue, 0, 256, "Requests that may wait beyond those [64]");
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
  flags.bytes_or_zero("--cache-vram", options.cache_vram, "VRAM beyond one context [a quarter of what is left]");
  flags.bytes_or_zero("--cache-ram", options.cache_ram, "RAM for what VRAM cannot hold [a quarter of it, up to 8G]");
  const Flag& folder =
      flags.path("--state-dir", options.state_folder, "Keep the cache here across restarts").shown_as("FOLDER");
  flags.bytes_or_zero("--cache-disk", options.cache_disk, "The most that this folder may hold [32G]").needs(folder);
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

std::optional<ChatTemplate> open_template(const ServeOptions& options, const Checkpoint& checkpoint,
                                          const Tokenizer& tokenizer) {
  if (!options.template_file.empty()) return ChatTemplate(read_text_file(options.template_file), tokenizer);
  if (ChatTemplate::exists_in(checkpoint)) return ChatTemplate(checkpoint, tokenizer);
  return std::nullopt;
}

std::string model_name(const ServeOptions& options, const Checkpoint& checkpoint) {
  if (options.alias) return *options.alias;
  if (!std::filesystem::exists(options.model)) return options.model;
  const std::filesystem::path path = std::filesystem::absolute(checkpoint.path()).lexically_normal();
  if (checkpoint.container() != Container::Safetensors) return path.stem();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

server::ModelCard model_card(const ServeOptions& options, const Checkpoint& checkpoint, const Model& model,
                             const Placement& placement, bool thinks) {
  server::ModelCard card{.name = unicode::as_utf8(model_name(options, checkpoint)),
                         .architecture = model.architecture,
                         .container = container_name(checkpoint.container()),
                         .parameters = model.parameters,
                         .loaded_bytes = placement.memory().total(),
                         .on_gpu = placement.backend().device().kind != DeviceKind::Cpu,
                         .context = placement.load_options().capacity.context,
                         .thinks = thinks,
                         .loaded_at = server::unix_time()};
  std::map<std::string, uint64_t> weights;
  for (const Tensor& tensor : checkpoint.tensors()) {
    card.file_bytes += tensor.data.size();
    weights[tensor.type_name] += tensor.elements();
  }
  card.quantisation = std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; })->first;

  card.thinking_sampling = card.direct_sampling = sampling_settings(model, options.sampling);
  if (thinks) {
    card.thinking_sampling =
        with_values(with_values(card.thinking_sampling, model.thinking_sampling), options.sampling.values);
    card.direct_sampling =
        with_values(with_values(card.direct_sampling, model.direct_sampling), options.sampling.values);
  }
  return card;
}

// All that saved state depends on. Every weight counts, since a fine-tune may differ from its base in few of them;
// but of an n-gram table only the start does.
Digest state_identity(const Checkpoint& checkpoint, const Model& model, Placement& placement, Engine& engine) {
  const auto model_bytes = [&](StatePart part) {
    return engine.store().program.state_bytes(part) - draft_state_bytes(placement.backend(), engine.plan(), part);
  };
  Digest digest = Digest().then(format_text(
      "{} {} {} {} {}", placement.backend().device().name, precision_name(placement.load_options().precision),
      model_bytes(StatePart::Page), model_bytes(StatePart::Slot), info(kv_mode_of(placement.plan())).name));
  if (placement.cpu_layers() > 0) digest = digest.then(format_text("{} layers on the CPU", placement.cpu_layers()));
  if (const std::optional<uint32_t> rank = placement.load_options().offload.tail_skip)
    digest = digest.then(format_text("experts dropped from rank {}", *rank));
  if (has_corrected_arithmetic(checkpoint, model.architecture)) digest = digest.then("corrected arithmetic");
  for (const auto& [key, value] : checkpoint.metadata().entries()) digest = digest.then(key).then(describe(value));
  for (const Tensor& tensor : checkpoint.tensors()) {
    const size_t most = is_ngram_table(engine.plan().ops, tensor.data.data()) ? kTableSample : SIZE_MAX;
    digest = digest.then(tensor.name).then(tensor.data.first(std::min(most, tensor.data.size())));
    if (tensor.input_scales) digest = digest.then(std::as_bytes(std::span(*tensor.input_scales)));
  }
  return digest;
}

void announce(const ServeOptions& options, const server::ModelCard& card, const Engine& engine,
              const CacheLimits& cache, uint16_t port) {
  const Capacity& capacity = engine.capacity();
  note(format_text("{} requests at once share {} tokens{}; the cache may take {} of RAM{}", capacity.spans,
                   uint64_t{capacity.pages} * kPageTokens,
                   engine.recurrent() ? format_text(" and {} recurrent states", capacity.slots) : "",
                   format_bytes(cache.ram_bytes),
                   cache.folder == nullptr
                       ? ""
                       : format_text(" and {} of disk", format_bytes(options.cache_disk.value_or(kDefaultDisk)))));
  if (!server::is_loopback(options.host) && !options.api_key && options.api_key_file.empty()) {
    note("anyone who can reach this address can use the model; guard it with --api-key");
  }
  const bool is_version_6 = options.host.find(':') != std::string::npos;
  const std::string address = format_text("http://{}:{}", is_version_6 ? "[" + options.host + "]" : options.host, port);
  note(format_text("serving {} at {}", card.name, address));
  if (options.json)
    print(server::Json{{"url", address}, {"model", card.name}, {"context", card.context}}.dump() + "\n");
}

int serve_until_stopped(const ServeOptions& options, server::HttpServer& http, server::Service& service,
                        Scheduler& scheduler, StopSignal& stop, BackgroundLog& log) {
  http.start({[&](const server::HttpRequest& request) { return service.screen(request); },
              [&](server::HttpRequest& request) { return service.admit(request); },
              [&](const server::HttpRequest& request) { return service.answer(request); }},
             size_t{options.parallel} + options.queue);
  const StopReason reason = stop.wait();
  const Stopwatch stopping;
  const uint32_t patience = reason == StopReason::Terminate ? options.stop_timeout_seconds : 0;
  if (patience > 0) {
    log.add(format_text("the open requests have {} s to finish; a second signal stops at once", patience));
  }
  scheduler.close(std::chrono::seconds(patience));
  http.stop(std::chrono::duration<double>(std::max(patience - stopping.seconds(), kSecondsForLastWords)));
  if (const Scheduler::Status status = scheduler.status(); status.state == Scheduler::State::Failed) {
    // An exception would be printed directly, and an unread log would then keep the process from ending.
    log.add("ridge: " + status.failure);
    return 1;
  }
  return reason == StopReason::Interrupt ? kInterruptedStatus : 0;
}

int run(const ServeOptions& options) {
  const server::Access access = read_access(options);
  const Checkpoint checkpoint = open_checkpoint(options.model, ModelCheck::Replies);
  const Model model = load_model(checkpoint);
  const Tokenizer tokenizer(checkpoint);
  const server::Prompter prompter(tokenizer, open_template(options, checkpoint, tokenizer), options.thinking);
  server::HttpServer http(options.host, options.port);
  Placement placement(checkpoint, model, options.load, open_drafts(options.drafts, checkpoint),
                      {.context = {default_context(model.trained_context)},
                       .sequences = options.parallel,
                       .shares_pages = true,
                       .cache_bytes = options.cache_vram},
                      console_observer());
  Engine& engine = placement.load();
  placement.warm_up();
  const server::ModelCard card = model_card(options, checkpoint, placement.model(), placement, prompter.thinks());

  BackgroundLog log(note);
  const auto log_line = [&log](std::string_view line) { log.add(line); };
  std::optional<StateFolder> folder;
  const uint64_t disk_bytes = options.cache_disk.value_or(kDefaultDisk);
  server::SpellingFile spellings;
  if (!options.state_folder.empty()) {
    const Digest identity = state_identity(checkpoint, model, placement, engine);
    folder.emplace(options.state_folder, identity, log_line);
    spellings = {options.state_folder, identity, server::spelling_file_bytes(disk_bytes)};
  }
  const bool shares_ram = placement.backend().device().kind == DeviceKind::IntegratedGpu;
  const uint64_t free_ram = shares_ram ? spare_memory() : available_memory();
  const CacheLimits cache{.ram_bytes = options.cache_ram.value_or(std::min(free_ram / 4, kLargestDefaultRam)),
                          .disk_bytes = disk_bytes - spellings.bytes,
                          .folder = folder ? &*folder : nullptr};
  StopSignal stop;
  Scheduler scheduler(engine, {cache, options.queue, [&stop] { stop.request(); },
                               options.drafts.settings.speculation.value_or(Speculation::automatic())});
  server::Service service({card, engine.vocabulary_size(), access, options.sampling.seed, options.logs_requests,
                           log_line, options.max_tokens, spellings},
                          tokenizer, prompter, scheduler);
  announce(options, card, engine, cache, http.port());
  return serve_until_stopped(options, http, service, scheduler, stop, log);
}

}  // namespace

Action serve_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
