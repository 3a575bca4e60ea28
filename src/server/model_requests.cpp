#include "server/model_requests.h"

#include <utility>

#include "base/duration.h"
#include "base/printable.h"
#include "base/utf8.h"
#include "server/api/vectors.h"
#include "server/delivery.h"
#include "server/routes.h"
#include "server/slow_answer.h"

namespace ridge::server {
namespace {

using IsAbandoned = std::function<bool()>;

bool is_ollamas(const ModelRequest& request) { return request.path.starts_with("/api/"); }

std::optional<double> read_keep_alive(const ModelRequest& request) {
  const Json value = request.body["keep_alive"];
  if (!is_ollamas(request) || value.is_null()) return std::nullopt;
  const std::optional<double> seconds = value.is_number() ? value.number() : parse_duration(value.str());
  if (!seconds) throw InputError("'keep_alive' is not understood; give seconds, or a time such as \"10m\"");
  return *seconds < 0 ? kForEver : *seconds;
}

SharedRecipe model_of(const Models& models, const ModelRequest& request, ModelKind kind) {
  SharedRecipe recipe = require_model(models, request.body["model"].str(), kind);
  require_kind(recipe->entry.name, recipe->kind.value_or(kind), kind);
  return recipe;
}

// All that an adapter needs.
ModelCard card_of(const ModelRecipe& recipe) {
  return {.name = unicode::as_utf8(recipe.entry.name), .sees = recipe.sees};
}

void await_model(Booking& booking, const IsAbandoned& is_abandoned) {
  while (!booking.wait(kBetweenLooks)) {
    if (is_abandoned()) throw Interrupted();
  }
}

// A vision tower is left out if memory is short, which shows only once the model is loaded.
bool has_unseen_images(const Request& request, Booking& booking) {
  return !request.images.empty() && !booking.generator().card().sees;
}

std::unique_lock<std::mutex> take_turn(std::mutex* large_bodies) {
  return large_bodies == nullptr ? std::unique_lock<std::mutex>() : std::unique_lock(*large_bodies);
}

ModelRequests::Respond slowly(const ModelRequest& request, std::function<std::string(const IsAbandoned&)> work) {
  return [answer = SlowAnswer{std::move(work), request.client_left, request.refuse_late}]() mutable {
    return respond(std::move(answer));
  };
}

std::string summary(const Outcome& outcome, SettingNames names) {
  constexpr std::string_view kReasons[] = {"stop", "stop string", "tool calls", "length", "context full"};
  const JobReport& report = outcome.report;
  if (outcome.reason == Outcome::Reason::Failed) return format_text("failed: {}", report.failure.text(names));
  if (outcome.reason == Outcome::Reason::Cancelled) return format_text("prompt {}; cancelled", outcome.prompt_tokens);
  std::string line = format_text("prompt {} ({} cached) in {:.2f} s; reply {}", outcome.prompt_tokens,
                                 report.cached_tokens, report.prefill_seconds, outcome.reply_tokens);
  if (outcome.reply_tokens > 1)
    line += format_text(" at {:.1f} tok/s", outcome.decoded_tokens() / report.decode_seconds);
  if (report.drafts.drafted() > 0) line += ", " + describe(report.drafts);
  return format_text("{}; {}", line, kReasons[static_cast<size_t>(outcome.reason)]);
}

}  // namespace

bool ModelRequests::takes(std::string_view path) {
  return generating_route(path) != nullptr || counting_route(path) != nullptr || vector_route(path) != nullptr;
}

ModelRequests::Respond ModelRequests::read(const ModelRequest& request) {
  if (vector_route(request.path) != nullptr) return compute_vectors(request);
  if (counting_route(request.path) != nullptr) return count(request);
  return is_ollamas(request) && ollama_has_no_prompt(request.body) ? load_or_unload(request) : generate(request);
}

// `ollama stop` sends this, also for a model that writes no text.
ModelRequests::Respond ModelRequests::load_or_unload(const ModelRequest& request) {
  const SharedRecipe recipe = require_model(models_, request.body["model"].str(), ModelKind::Chat);
  const std::optional<double> keep_alive = read_keep_alive(request);
  if (keep_alive == 0) {
    models_.set.dismiss(recipe->key);
    return slowly(request, [this, recipe](const IsAbandoned& is_abandoned) {
      while (!models_.set.wait_for_dismissal(recipe->key, kBetweenLooks) && !is_abandoned()) continue;
      return ollama_without_reply(card_of(*recipe), "unload").dump();
    });
  }
  request.booking->ask_for(recipe, keep_alive);
  return slowly(request, [recipe, booking = request.booking](const IsAbandoned& is_abandoned) {
    await_model(*booking, is_abandoned);
    return ollama_without_reply(card_of(*recipe), "load").dump();
  });
}

ModelRequests::Respond ModelRequests::count(const ModelRequest& request) const {
  const SharedRecipe recipe = model_of(models_, request, ModelKind::Chat);
  Request prompt = with_preset(counting_route(request.path)(request.body, card_of(*recipe)).request, recipe->preset);
  request.booking->ask_for(recipe, std::nullopt);
  const Json object = request.path.starts_with("/v1/responses") ? "response.input_tokens" : Json();
  return slowly(request, [prompt = std::move(prompt), object, booking = request.booking,
                          large_bodies = request.large_bodies](const IsAbandoned& is_abandoned) mutable {
    await_model(*booking, is_abandoned);
    if (has_unseen_images(prompt, *booking)) leave_out_images(prompt);
    const std::unique_lock turn = take_turn(large_bodies);
    if (is_abandoned()) throw Interrupted();
    return Json{{"object", object}, {"input_tokens", booking->generator().count_prompt_tokens(prompt)}}.dump();
  });
}

ModelRequests::Respond ModelRequests::generate(const ModelRequest& request) {
  const SharedRecipe recipe = model_of(models_, request, ModelKind::Chat);
  Exchange exchange = generating_route(request.path)(request.body, card_of(*recipe));
  const bool streams = exchange.request.stream;
  for (const std::string& line : exchange.request.log_lines)
    log_(format_text("{}: {}", request.path, printable(line, 300)));
  request.booking->ask_for(recipe, read_keep_alive(request));

  // A client that sends a salt wants the others to learn nothing of its requests.
  auto on_end = [this, path = request.path, model = card_of(*recipe).name,
                 is_shared = exchange.request.cache_salt.empty()](const Outcome& outcome) {
    if (outcome.miss && is_shared) misses_.add(model, *outcome.miss);
    record(path, outcome);
  };
  auto start = [prompt = with_preset(std::move(exchange.request), recipe->preset), booking = request.booking,
                large_bodies = request.large_bodies, client_left = request.client_left,
                responder = exchange.responder.get()]() mutable -> std::unique_ptr<Reply> {
    if (!booking->wait(kBetweenLooks)) return nullptr;
    if (has_unseen_images(prompt, *booking)) responder->set_notice(leave_out_images(prompt));
    const std::unique_lock turn = take_turn(large_bodies);
    return turn && client_left() ? nullptr : booking->generate(prompt);
  };
  const auto delivery = std::make_shared<Delivery>(
      std::move(start), Delivery::Route{std::move(exchange.responder), request.dialect, request.client_left,
                                        std::move(on_end), request.refuse_late, names_});
  return std::bind_front(streams ? Delivery::streamed : Delivery::whole, delivery);
}

ModelRequests::Respond ModelRequests::compute_vectors(const ModelRequest& request) const {
  const VectorRoute* route = vector_route(request.path);
  const SharedRecipe recipe = model_of(models_, request, route->kind);
  request.booking->ask_for(recipe, read_keep_alive(request));
  return slowly(request,
                [this, route, recipe, body = request.body, booking = request.booking](const IsAbandoned& is_abandoned) {
                  await_model(*booking, is_abandoned);
                  const std::string name = card_of(*recipe).name;
                  VectorAnswer answer = route->answer({body, booking->embedder(route->kind), name, is_abandoned});
                  for (const std::string& line : answer.log_lines)
                    log_(format_text("{}: {}", route->path, printable(line, 300)));
                  return std::move(answer.json);
                });
}

void ModelRequests::record(std::string_view path, const Outcome& outcome) {
  if (outcome.reply_tokens > 0)
    metrics_.count_first_token(outcome.report.queue_seconds + outcome.report.prefill_seconds);
  for (const std::string& line : outcome.log_lines) log_(format_text("{}: {}", path, line));
  log_(format_text("{}: {}", path, summary(outcome, names_)));
}

}  // namespace ridge::server
