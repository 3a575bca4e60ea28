// `ridge serve`: the HTTP server.

#include <algorithm>
#include <utility>

#include "base/background_log.h"
#include "base/printable.h"
#include "base/stop_signal.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/exit_status.h"
#include "cli/loading.h"
#include "cli/model_settings.h"
#include "cli/serve_options.h"
#include "cli/setting_flags.h"
#include "hub/name_matching.h"
#include "measure/stopwatch.h"
#include "server/service.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr double kSecondsForLastWords = 2;  // in which clients can read that their requests were cancelled

server::Access read_access(const ServeOptions& options) {
  server::Access access{options.host, std::nullopt, options.allowed_hosts, options.allowed_origins};
  if (options.api_key) access.api_key = server::clean_api_key(*options.api_key, "--api-key");
  if (const std::string& path = options.api_key_file; !path.empty()) {
    access.api_key = server::clean_api_key(read_text_file(path), text_file_name(path));
  }
  return access;
}

// What a model that was given as a path is called: its file without the ending, or its folder.
std::string name_of(const fs::path& given) {
  const fs::path path = fs::absolute(given).lexically_normal();
  if (fs::is_directory(path)) return (path.has_filename() ? path : path.parent_path()).filename().string();
  return (path.extension() == ".safetensors" ? path.parent_path().filename() : path.stem()).string();
}

void refuse_stray_flags(const ServeOptions& options) {
  if (options.alias && options.models.empty()) throw InputError("--alias has no model to name; give MODEL too");
  const auto refuse_file = [&](std::string_view flag, std::string_view value, std::string_view none) {
    if (value.empty() || value == none || options.models.size() == 1) return;
    throw InputError("{} suits only one model; give exactly one MODEL, or set it for that model in --config", flag);
  };
  refuse_file("--mtp", options.drafts.head, kNoDrafter);
  refuse_file("--drafter", options.drafts.drafter, kNoDrafter);
  refuse_file("--mmproj", options.tower.name, kNoTower);
}

// Downloads those that are on the hub, and likewise the drafters and the tower that flags name.
std::vector<ServedModels::Named> named_models(const ServeOptions& options, const hub::Catalogue& catalogue,
                                              const ServedModels::MakeRecipe& make) {
  std::vector<ServedModels::Named> named;
  for (const std::string& typed : options.models) {
    const fs::path path = locate(catalogue.resolve(typed), options.tower.model_check());
    // If another cannot be loaded, only the requests for it fail.
    if (named.empty() || !fs::exists(path)) Checkpoint::open(path);
    if (!options.drafts.head.empty() || !options.drafts.drafter.empty())
      open_drafts(options.drafts, Checkpoint::open(path));
    if (!options.tower.name.empty()) locate_tower(options.tower, path, Fetch::Weights);
    hub::CatalogueEntry model = catalogue.resolve(typed);  // as it is once downloaded
    model.path = path;
    if (model.store == hub::Store::Path && model.alias_of.empty()) model.name = name_of(path);
    if (named.empty()) model.name = options.alias.value_or(model.name);
    for (const ServedModels::Named& other : named) {
      if (hub::folded_name(other.recipe->entry.name) != hub::folded_name(model.name)) continue;
      throw InputError("two models would be called {}; give the first another name with --alias, or one in --config",
                       printable(model.name));
    }
    named.push_back({make(model), typed});
  }
  return named;
}

void announce(const ServeOptions& options, const ServedModels& served, const std::optional<ModelCard>& first,
              uint16_t port) {
  if (!server::is_loopback(options.host) && !options.api_key && options.api_key_file.empty()) {
    note("anyone who can reach this address can use the models; guard it with --api-key");
  }
  const bool is_version_6 = options.host.find(':') != std::string::npos;
  const std::string address = format_text("http://{}:{}", is_version_6 ? "[" + options.host + "]" : options.host, port);
  if (first) {
    const size_t others = options.models.size() - 1;
    note(
        format_text("serving {}{} at {}", first->name, others > 0 ? format_text(" and {} more", others) : "", address));
  } else if (const size_t count = served.catalogue().list(note).size(); count > 0) {
    note(format_text("serving the {} that `ridge list` shows at {}",
                     count == 1 ? "model" : format_text("{} models", count), address));
  } else {
    note(format_text("serving at {}, with no model yet; `ridge pull` downloads one", address));
  }
  const Json model = first ? Json{{"model", first->name}, {"context", first->context}} : Json::object();
  if (options.json) print(Json{{"url", address}}.with(model).dump() + "\n");
}

int shut_down(const ServeOptions& options, StopReason reason, server::HttpServer& http, ModelSet& models,
              BackgroundLog& log) {
  const Stopwatch stopping;
  const uint32_t patience = reason == StopReason::Terminate ? options.stop_timeout_seconds : 0;
  if (patience > 0) {
    log.add(format_text("the open requests have {} s to finish; a second signal stops at once", patience));
  }
  models.close(std::chrono::seconds(patience));
  http.stop(std::chrono::duration<double>(std::max(patience - stopping.seconds(), kSecondsForLastWords)));
  if (const Message failure = models.status().failure; !failure.empty()) {
    // An exception would be printed directly, and an unread log would then keep the process from ending.
    log.add("ridge: " + failure.text(flag_name));
    return kFailedStatus;
  }
  return reason == StopReason::Interrupt ? kInterruptedStatus : 0;
}

int run(const ServeOptions& options, const Flags& given) {
  refuse_stray_flags(options);
  const server::Access access = read_access(options);
  const hub::Catalogue catalogue = open_catalogue(given);
  const CacheSpace cache(options.cache);
  const RecipeMaker make(options, given, cache);
  const std::vector<ServedModels::Named> named = named_models(options, catalogue, make);
  const ServedModels served(catalogue, make, named);
  server::HttpServer http(options.host, options.port);

  BackgroundLog log([](std::string_view line) { note(std::string(line)); });
  // Until the first model is loaded, a signal ends the process at once. Only a request can fail, and those come later.
  std::optional<StopSignal> stop;
  const Observer console = console_observer([&log](const Message& line) { log.add(line.text(flag_name)); });
  // Later loads show no progress, during which Ctrl-C would end the load and not the server.
  const Observer quiet{.note = console.note, .failed = [&stop] { stop->request(); }, .loaded = console.loaded};
  ModelSet models({options.most_requests(), cache, {options.load.named_devices(), quiet}});
  std::optional<ModelCard> first;
  if (!named.empty()) first = models.load_first(named.front().recipe, console).card;
  stop.emplace();

  server::Service service({access, options.logs_requests, std::bind_front(&BackgroundLog::add, &log), flag_name},
                          {served, models});
  announce(options, served, first, http.port());
  http.start({[&](const server::HttpRequest& request) { return service.screen(request); },
              [&](server::HttpRequest& request) { return service.admit(request); },
              [&](const server::HttpRequest& request) { return service.answer(request); }},
             options.most_requests());
  return shut_down(options, stop->wait(), http, models, log);
}

}  // namespace

// Each model's stored settings apply to it alone, so they are not added here.
Action serve_command(Flags& flags) {
  const auto options = std::make_shared<ServeOptions>();
  declare_serving(flags, *options);
  return [options, &flags] { return run(*options, flags); };
}

}  // namespace ridge
