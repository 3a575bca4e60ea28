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
#include "engine/speculation/head_state.h"
#include "graph/kv_modes.h"
#include "graph/ngrams.h"
#include "model/corrections.h"
#include "server/service.h"

namespace ridge {
namespace {

constexpr uint64_t kLargestDefaultRam = uint64_t{8} << 30;
constexpr uint64_t kDefaultDisk = uint64_t{32} << 30;
constexpr size_t kTableSample = 1 << 16;
constexpr double kSecondsForLastWords = 2;  // in which clients can read that their requests were cancelled

server::Access read_access(const Options& options) {
  server::Access access{options.host, std::nullopt, options.allowed_hosts, options.allowed_origins};
  if (options.api_key) access.api_key = server::clean_api_key(*options.api_key, "--api-key");
  if (const std::string& path = options.api_key_file; !path.empty()) {
    access.api_key = server::clean_api_key(read_text_file(path), text_file_name(path));
  }
  return access;
}

std::optional<ChatTemplate> open_template(const Options& options, const Checkpoint& checkpoint,
                                          const Tokenizer& tokenizer) {
  if (!options.template_file.empty()) return ChatTemplate(read_text_file(options.template_file), tokenizer);
  if (ChatTemplate::exists_in(checkpoint)) return ChatTemplate(checkpoint, tokenizer);
  return std::nullopt;
}

std::string model_name(const Options& options, const Checkpoint& checkpoint) {
  if (options.alias) return *options.alias;
  if (!std::filesystem::exists(options.model)) return options.model;
  const std::filesystem::path path = std::filesystem::absolute(checkpoint.path()).lexically_normal();
  if (checkpoint.container() != Container::Safetensors) return path.stem();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

server::ModelCard model_card(const Options& options, const Checkpoint& checkpoint, const Model& model,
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

  card.thinking_sampling = card.direct_sampling = sampling_settings(options, model);
  if (thinks) {
    card.thinking_sampling =
        with_values(with_values(card.thinking_sampling, model.thinking_sampling), options.sampling);
    card.direct_sampling = with_values(with_values(card.direct_sampling, model.direct_sampling), options.sampling);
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

void announce(const Options& options, const server::ModelCard& card, const Engine& engine, const CacheLimits& cache,
              uint16_t port) {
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

int serve_until_stopped(const Options& options, server::HttpServer& http, server::Service& service,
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

}  // namespace

int serve_command(const Options& options) {
  const server::Access access = read_access(options);
  const Checkpoint checkpoint = open_checkpoint(options);
  const Model model = load_model(checkpoint);
  const Tokenizer tokenizer(checkpoint);
  const server::Prompter prompter(tokenizer, open_template(options, checkpoint, tokenizer), options.thinking);
  server::HttpServer http(options.host, options.port);
  Placement placement(checkpoint, model, load_settings(options), draft_settings(options, checkpoint),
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
  Scheduler scheduler(engine, {cache, options.queue, [&stop] { stop.request(); }, speculation_of(options)});
  server::Service service({card, engine.vocabulary_size(), access, options.seed, options.logs_requests, log_line,
                           options.max_tokens, spellings},
                          tokenizer, prompter, scheduler);
  announce(options, card, engine, cache, http.port());
  return serve_until_stopped(options, http, service, scheduler, stop, log);
}

}  // namespace ridge
