#include "runtime/generator.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/setting.h"
#include "runtime/generation.h"
#include "runtime/prompt/conversation_start.h"
#include "runtime/sight.h"

namespace ridge {
namespace {

constexpr float kForbiddingBias = -1e4F;

bool is_free_text(const ReplyRules& rules) {
  return rules.tools.empty() && rules.tool_choice != ToolChoice::Required && !rules.schema;
}

// A client sends a reply that it had begun back as one message. True if it was such a reply.
bool append_reply(Request& request, ChatMessage reply) {
  std::vector<ChatMessage>& messages = request.messages;
  const bool was_begun = request.continues_reply();
  if (was_begun) {
    reply.text.insert(0, messages.back().text);
    reply.thinking.insert(0, messages.back().thinking);
    messages.pop_back();
  }
  messages.push_back(std::move(reply));
  return was_begun;
}

Request with_start(Request request, std::optional<LocalTime> began) {
  request.began = began;
  return request;
}

}  // namespace

PromptTooLong::PromptTooLong(uint64_t given_tokens, uint32_t given_context)
    : ContextTooLong("the prompt has {} tokens but the context holds {}; shorten it or raise {}", given_tokens,
                     given_context, Setting::Context),
      tokens(given_tokens),
      context(given_context) {}

Generator::Generator(Engine& engine, Prompter prompter, GeneratorSettings settings)
    : settings_(std::move(settings)),
      vocabulary_size_(engine.vocabulary_size()),
      prompter_(std::move(prompter)),
      spellings_(settings_.spellings ? settings_.spellings
                                     : std::make_shared<Spellings>(prompter_.tokenizer(), SpellingFile())),
      scheduler_(engine, settings_.scheduler) {
  if (!settings_.recent_prompts) return;
  forecaster_.emplace(prompter_, *spellings_, [this](Prepared prepared) {
    Prompt& prompt = prepared.prompt;
    const bool can_be_read =
        prompt.tokens.size() < card().context && std::ranges::max(prompt.tokens) < vocabulary_size_;
    if (!can_be_read) return;
    if (settings_.sight != nullptr) settings_.sight->attach(prompt, prepared.images);
    scheduler_.expect(std::move(prompt));
  });
}

Scheduler::Status Generator::status() const {
  Scheduler::Status status = scheduler_.status();
  if (const Sight* sight = settings_.sight) {
    status.counts.encoded_images = sight->encoded_images();
    status.counts.encoding_seconds = sight->encoding_seconds();
  }
  return status;
}

Prepared Generator::prepare(const Request& request) const {
  refuse_if_far_too_long(request);
  return prepare_dated(request, card().context);
}

Prepared Generator::prepare_dated(const Request& request, uint32_t context) const {
  if (!request.is_chat() || !prompter_.reads_clock()) return prompter_.prepare(request, context);
  return prompter_.prepare(with_start(request, conversation_start(request, spellings_->store())), context);
}

std::unique_ptr<Reply> Generator::generate(const Request& request, Prepared prepared, QueuePlace& place) {
  // What follows renders the conversation again, and must see the prompt's date.
  if (const std::optional<LocalTime> began = prepared.began; request.began != began)
    return generate(with_start(request, began), std::move(prepared), place);
  Prompt& prompt = prepared.prompt;
  if (settings_.has_one_snapshot) prompt.boundaries = {prompter_.start_of_next_turn(request, prompt.tokens)};
  Spellings::Opening opening = spellings_->respell(request, prepared);
  require_fit(request, prompt);
  if (settings_.sight != nullptr) settings_.sight->attach(prompt, prepared.images);
  prepared.max_tokens = std::min(prepared.max_tokens, settings_.max_tokens);

  const auto generation = std::make_shared<Generation>(
      request, prepared, prompter_.tokenizer(), sampling_for(request, prepared), vocabulary_size_,
      is_free_text(prepared.rules) ? nullptr : grammars().compile(prepared.rules));
  if (!scheduler_.submit(place, generation, prompt)) return nullptr;
  Reply::OnEnd followed = follow(request, prepared);  // while the prompt is read
  std::optional<DatedTurn> dated;
  if (request.began) dated.emplace(request, *request.began);
  // On the client's thread, since it may write a file.
  auto on_end = [store = std::weak_ptr(spellings_), opening = std::move(opening), dated = std::move(dated),
                 followed = std::move(followed)](Outcome& outcome, ChatMessage reply) {
    if (const std::shared_ptr<Spellings> spellings = store.lock()) {
      spellings->remember(opening, outcome.tokens);
      if (dated && !outcome.tokens.empty()) dated->remember(reply, spellings->store());
    }
    if (followed) followed(outcome, std::move(reply));
  };
  return std::make_unique<Reply>(generation, std::move(on_end));
}

// What it returns holds nothing that keeps the model loaded.
Reply::OnEnd Generator::follow(const Request& request, const Prepared& prepared) const {
  const Prompt& prompt = prepared.prompt;
  if (!forecaster_ || prompt.worth == Worth::Completion) return {};
  PastTurn turn(request, prompt);
  Likeness likeness = settings_.recent_prompts->compare(turn, request, prepared, prompter_);
  return [turn = std::move(turn), likeness = std::move(likeness), request = request, recent = settings_.recent_prompts,
          inbox = forecaster_->inbox()](Outcome& outcome, ChatMessage reply) mutable {
    if (outcome.reason == Outcome::Reason::Failed || outcome.reason == Outcome::Reason::Cancelled) return;
    outcome.miss = likeness.miss(outcome.report);
    if (outcome.miss) outcome.log_lines.push_back(describe(*outcome.miss));

    turn.tokens.insert(turn.tokens.end(), outcome.tokens.begin(), outcome.tokens.end());
    const bool has_reply = request.is_chat() && !outcome.tokens.empty();
    if (has_reply) {
      if (append_reply(request, std::move(reply))) turn.outline.messages.pop_back();
      turn.outline.add_reply(request.messages.back());
    }
    recent->add(std::move(turn));
    if (has_reply && request.has_next_turn) inbox->post(std::move(request));
  };
}

std::unique_ptr<Reply> Generator::generate_alone(const Request& request, Prepared prepared) {
  const std::shared_ptr<QueuePlace> place = reserve();
  std::unique_ptr<Reply> reply = place ? generate(request, std::move(prepared), *place) : nullptr;
  if (!reply) throw Error("the model is busy or has stopped, and takes no request");
  return reply;
}

size_t Generator::count_prompt_tokens(const Request& request) {
  Prepared prepared = prepare_dated(request, UINT32_MAX);
  spellings_->respell(request, prepared);
  return prepared.prompt.tokens.size();
}

// Tokenizing tens of megabytes takes seconds, so the number of tokens is estimated from the start of the text.
void Generator::refuse_if_far_too_long(const Request& request) const {
  constexpr size_t kAlwaysCounted = size_t{1} << 20, kSliceBytes = size_t{1} << 16;
  const uint32_t context = card().context;
  std::vector<std::string_view> texts;
  if (request.raw_text) texts.push_back(*request.raw_text);
  if (const std::optional<Infill>& infill = request.infill) {
    texts.insert(texts.end(), {infill->prefix, infill->suffix});
    if (infill->other_files) {
      for (const SourceFile& file : *infill->other_files) texts.insert(texts.end(), {file.name, file.text});
    }
  }
  for (const ChatMessage& message : request.messages) texts.push_back(message.text);
  size_t bytes = 0;
  for (const std::string_view text : texts) bytes += text.size();
  if (bytes <= std::max(kAlwaysCounted, size_t{8} * context)) return;

  size_t tokens = 0, seen = 0;
  for (const std::string_view text : texts) {
    for (size_t at = 0; at < text.size(); at += kSliceBytes) {
      const MarkedText slice = MarkedText::trusted(std::string(text.substr(at, kSliceBytes)));
      tokens += prompter_.tokenizer().encode(slice).size();
      seen += slice.size();
      if (tokens > size_t{2} * context) throw PromptTooLong(tokens * bytes / seen, context);
    }
  }
}

void Generator::require_fit(const Request& request, const Prompt& prompt) const {
  if (prompt.tokens.size() > card().context) throw PromptTooLong(prompt.tokens.size(), card().context);
  const uint32_t highest =
      std::max(std::ranges::max(prompt.tokens), request.logit_bias.empty() ? 0 : request.logit_bias.rbegin()->first);
  if (highest >= vocabulary_size_) {
    throw InputError("token {} is outside the model's vocabulary of {}; use ids from this model's tokenizer", highest,
                     vocabulary_size_);
  }
}

SamplingSettings Generator::sampling_for(const Request& request, const Prepared& prepared) const {
  const SamplingSettings& defaults = prepared.thinks ? card().thinking_sampling : card().direct_sampling;
  SamplingSettings settings = with_values(defaults, request.sampling);
  settings.seed = request.seed.value_or(settings_.seed.value_or(std::random_device()()));
  settings.penalty_window = request.penalty_window.value_or(settings.penalty_window);
  settings.logit_bias = request.logit_bias;
  if (request.ignores_stop_tokens) {
    for (const uint32_t token : prompter_.tokenizer().stop_tokens()) {
      if (token < vocabulary_size_) settings.logit_bias[token] = kForbiddingBias;
    }
  }
  return settings;
}

const GrammarCompiler& Generator::grammars() {
  std::call_once(has_grammars_, [this] {
    if (!settings_.grammars) settings_.grammars.emplace(prompter_.tokenizer());
  });
  return *settings_.grammars;
}

}  // namespace ridge
