#include "server/api/ollama_pull.h"

#include <algorithm>
#include <memory>
#include <semaphore>

#include "base/letter_case.h"
#include "base/printable.h"
#include "base/setting.h"
#include "hub/model_name.h"
#include "hub/name_matching.h"
#include "hub/url.h"
#include "measure/stopwatch.h"
#include "runtime/pulling.h"
#include "server/delivery.h"

namespace ridge::server {
namespace {

constexpr ptrdiff_t kMostPulls = 4;  // each holds a connection's thread
constexpr double kSecondsBetweenReports = 0.1;

struct MissingRoute {
  std::string_view path;
  std::string_view refusal;
};

constexpr std::string_view kNoCreate =
    "Ridge does not create models; give an alias its system prompt and parameters in models.toml, or create the model "
    "with Ollama itself, and Ridge will find it";
constexpr std::string_view kNoAccount = "Ridge has no link to ollama.com; use Ollama itself for that";

constexpr MissingRoute kMissingRoutes[] = {
    {"/api/create", kNoCreate},
    {"/api/blobs", kNoCreate},
    {"/api/copy", "Ridge does not copy models; give the model an alias in models.toml"},
    {"/api/delete", "Ridge removes no model over the network; run `ridge rm` on the server's machine"},
    {"/api/push", kNoAccount},
    {"/api/me", kNoAccount},
    {"/api/signout", kNoAccount},
    {"/api/user", kNoAccount},
    {"/api/experimental", kNoAccount},
};

// Whether a program on this machine has sent it: neither another site's page, nor a proxy on anyone's behalf.
bool is_local(const HttpRequest& request, const Access& access) {
  const std::string own = "http://" + lower_case(request.header("host"));
  const std::optional<hub::Url> url = hub::Url::parse(own);
  if (!is_loopback(access.listening_host) || !url || !(url->host == "[::1]" || is_loopback(url->host))) return false;
  for (const char* name : {"forwarded", "x-forwarded-for", "x-real-ip", "via"}) {
    if (!request.header(name).empty()) return false;
  }
  return request.header("origin").empty() || lower_case(request.header("origin")) == own;
}

// A download fills the disk and uses the owner's token, so more is asked than for a chat.
void require_permission(const HttpRequest& request, const PullContext& context) {
  if (context.access.api_key || is_local(request, context.access)) return;
  throw Refused({403, Message::format("without a key, only a server for this machine alone downloads for its clients; "
                                      "run `ridge pull` there, or start it with {}",
                                      Setting::ApiKey)
                          .text(context.names)});
}

std::shared_ptr<void> take_turn() {
  static std::counting_semaphore<kMostPulls> turns(kMostPulls);
  if (!turns.try_acquire())
    throw Refused({429, format_text("{} downloads are running; try again when one has ended", kMostPulls)});
  return {&turns, [](auto* taken) { taken->release(); }};
}

// A model that was named on the command line need not be in the catalogue.
bool is_served(std::string_view name, const ServedModels& served) {
  const std::string folded = hub::folded_name(name);
  return std::ranges::any_of(served.list(), [&](const hub::CatalogueEntry& model) {
    return hub::folded_name(model.name) == folded && model.refusal.empty();
  });
}

class Pull {
 public:
  using Report = std::function<void(const Json&)>;

  // Refuses a name that cannot be pulled, before any response has begun.
  Pull(const std::string& name, const HttpRequest& request, const PullContext& context)
      : name_(name), context_(context), client_left_(request.client_left) {
    // Clients pull a model to be sure that it is there, and Ridge has nothing to update in another program's files.
    if (const std::optional<hub::CatalogueEntry> listed = context.served.catalogue().find(name)) {
      if (!listed->alias_of.empty()) name_ = listed->alias_of;
      is_present_ = listed->store != hub::Store::HuggingFace && listed->refusal.empty();
    }
    is_present_ = is_present_ || (!hub::ModelName::parse(name_) && is_served(name, context.served));
    if (is_present_) return;
    hub::ModelName::require(name_);
    turn_ = take_turn();
  }

  // Throws Interrupted if the client leaves or the server stops. The next pull resumes the download.
  void run(const Report& report) const {
    report({{"status", "pulling manifest"}});
    if (is_present_) return;
    log("started");
    try {
      pull_checked(name_, hooks(report), ModelCheck::Sees);
      log("finished");
    } catch (const Interrupted&) {
      log("cancelled");
      throw;
    }
  }

  bool stream(const HttpResponse::Write& write) const {
    const auto send = [&](const Json& line) { return write(line.dump() + "\n"); };
    try {
      run([&](const Json& line) {
        if (!send(line)) throw Interrupted();
      });
      return send({{"status", "success"}});
    } catch (const Interrupted&) {
      return context_.stopping() && send({{"error", stopping().message}});
    } catch (const std::exception& error) {
      const std::string reason = ridge::message_of(error).text(context_.names);
      log(reason);
      return send({{"error", reason}});
    }
  }

 private:
  void log(std::string_view text) const { context_.log(format_text("/api/pull: {}: {}", printable(name_), text)); }

  void go_on() const {
    if (context_.stopping() || client_left_()) throw Interrupted();
  }

  DownloadHooks hooks(const Report& report) const {
    const auto progress = [this, &report, quiet = Stopwatch(),
                           file = std::string()](const DownloadProgress& now) mutable {
      if (now.file == file && now.done < now.total && quiet.seconds() < kSecondsBetweenReports) return;
      file = now.file;
      quiet.lap();
      if (now.done < now.total) go_on();
      report({{"status", format_text("pulling {}", now.hash.substr(0, 12))},
              {"digest", format_text("sha256:{}", now.hash)},
              {"total", now.total},
              {"completed", now.done}});
    };
    return {.progress = progress,
            .note = [this, &report](const Message& line) { report({{"status", line.text(context_.names)}}); },
            .waiting = [this] { go_on(); }};
  }

  std::string name_;
  PullContext context_;
  std::function<bool()> client_left_;
  bool is_present_ = false;
  std::shared_ptr<void> turn_;
};

}  // namespace

HttpResponse ollama_pull(const HttpRequest& request, const Json& body, const PullContext& context) {
  require_permission(request, context);
  std::string name = body.text("model").value_or("");
  if (name.empty()) name = body.text("name").value_or("");
  if (name.empty()) throw InputError("'model' is missing; give it as hf.co/owner/repo[:quant]");
  const bool streams = body.flag("stream").value_or(true);
  const Pull pull(name, request, context);
  if (streams) {
    return {.content_type = "application/x-ndjson",
            .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
            .stream = [pull](const HttpResponse::Write& write) { return pull.stream(write); }};
  }
  try {
    pull.run([](const Json& /*line*/) {});
  } catch (const Interrupted&) {
    if (context.stopping()) throw Refused(stopping());
    return {kClientLeft};
  }
  return json_response({{"status", "success"}});
}

std::optional<Refusal> refuse_missing_ollama_route(std::string_view path) {
  for (const auto& [route, refusal] : kMissingRoutes) {
    if (path == route || path.starts_with(format_text("{}/", route))) return Refusal{501, std::string(refusal)};
  }
  return std::nullopt;
}

}  // namespace ridge::server
