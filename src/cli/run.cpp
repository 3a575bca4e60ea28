#include <algorithm>

#include "base/error.h"
#include "base/line_reader.h"
#include "base/terminal.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "engine/chat.h"

namespace ridge {
namespace {

constexpr uint32_t kRoomForReply = 4096;  // after a prompt that outgrows the default context
constexpr std::string_view kQuotes = R"(""")";
constexpr std::string_view kChatHelp =
    R"(Ctrl-C stops a reply; """ opens and closes a message of several lines; /clear starts again; /exit or Ctrl-D leaves.)";

Chat open_chat(const Options& options, const Checkpoint& checkpoint, const Tokenizer& tokenizer) {
  if (options.template_file.empty() && !ChatTemplate::exists_in(checkpoint)) {
    throw InputError("this model has no chat template; continue a text with --raw, or give --template FILE");
  }
  return {tokenizer,
          options.template_file.empty() ? ChatTemplate(checkpoint, tokenizer)
                                        : ChatTemplate(read_text_file(options.template_file), tokenizer),
          options.system, options.thinking};
}

void note_speed(const TurnReport& report) {
  std::string line =
      format_text("prompt: {} tokens, {:.1f} tok/s", report.read_tokens, report.read_tokens / report.prefill_seconds);
  if (report.reused_tokens > 0) line += format_text(", after {} reused", report.reused_tokens);
  line += format_text("; reply: {} tokens", report.reply_tokens);
  if (report.decode_steps > 0) line += format_text(", {:.1f} tok/s", report.decode_steps / report.decode_seconds);
  if (report.drafts.drafted() > 0) line += ", " + describe(report.drafts);
  if (report.ending == Ending::Cancelled) line += "; stopped";
  if (report.ending == Ending::ContextFull) line += "; the context is full, raise it with -c";
  note(line);
}

// Streams the reply to standard output until it ends or Ctrl-C is pressed.
Reply answer(const Options& options, Conversation& conversation, const Tokenizer& tokenizer, Turn turn) {
  const InterruptWatch watch;
  ProgressLine progress;
  turn.max_tokens = options.max_tokens;
  turn.on_progress = [&](uint32_t read) {
    progress.show("of the prompt", static_cast<double>(read) / turn.prompt.size());
    return !watch.interrupted();
  };
  Reply reply = reply_in_text(conversation, tokenizer, turn, [&](std::string_view text) {
    progress.erase();
    if (!options.json) print(text);
    return !watch.interrupted();
  });
  options.json ? print_json(reply, turn.sampling.seed) : print(reply.text.ends_with('\n') ? "" : "\n");
  note_speed(reply.report);
  return reply;
}

std::string read_prompt(const Options& options) {
  std::string text = options.prompt.value_or("");
  if (!options.prompt || !options.prompt_file.empty()) {
    if (!text.empty()) text += "\n\n";
    text += read_text_file(options.prompt_file.empty() ? "-" : options.prompt_file);
  }
  if (text.empty()) throw InputError("the prompt is empty; give it after the model, or on standard input");
  return text;
}

int answer_once(const Options& options, const Checkpoint& checkpoint, const Model& model, const Tokenizer& tokenizer) {
  const std::string text = read_prompt(options);
  const std::vector<uint32_t> prompt =
      options.raw ? tokenizer.encode(text) : open_chat(options, checkpoint, tokenizer).prompt(text);
  require_room(options, model, "the prompt", prompt.size());

  const auto length = static_cast<uint32_t>(prompt.size());
  uint64_t context = std::max(default_context(model.trained_context), length + kRoomForReply);
  if (options.max_tokens != UINT32_MAX) context = uint64_t{length} + options.max_tokens;
  context = std::min<uint64_t>(context, longest_context(model));
  const uint32_t needed = options.max_tokens != UINT32_MAX ? context : length + kRoomForReply;
  DraftingPlacement drafting(options, checkpoint, model, speculation_of(options),
                             {.context = {.size = static_cast<uint32_t>(context), .needed = needed}});
  Placement& placement = drafting.get();
  if (const uint32_t room = placement.load_options().capacity.context; length > room) {
    throw InputError("the prompt has {} tokens but memory allows a context of {}; shorten it or use a smaller model",
                     length, room);
  }
  note_if_not_utf8(text, "the prompt");
  Conversation conversation(placement.load(), speculation_of(options));
  const Turn turn{.prompt = prompt, .sampling = sampling_settings(options, model)};
  return answer(options, conversation, tokenizer, turn).report.ending == Ending::Cancelled ? kInterruptedStatus : 0;
}

// One line, or those between triple quotes. Empty after Ctrl-C, and nothing at the end of the input.
std::optional<std::string> read_message(LineReader& reader) {
  Line line = reader.read("> ");
  if (line.outcome == Line::Outcome::Ended) return std::nullopt;
  if (!line.text.starts_with(kQuotes)) return line.text;
  std::string message = line.text.substr(kQuotes.size());
  while (!message.ends_with(kQuotes)) {
    line = reader.read(". ");
    if (line.outcome == Line::Outcome::Interrupted) return "";
    message += "\n" + (line.outcome == Line::Outcome::Ended ? std::string(kQuotes) : line.text);
  }
  message.resize(message.size() - kQuotes.size());
  message.erase(0, message.find_first_not_of('\n'));
  return message.erase(message.find_last_not_of('\n') + 1);
}

int converse(const Options& options, const Checkpoint& checkpoint, const Model& model, const Tokenizer& tokenizer) {
  const Chat empty_chat = open_chat(options, checkpoint, tokenizer);
  const uint32_t snapshots = model.plan.state().recurrent_bytes_per_slot > 0 ? 1 : 0;
  DraftingPlacement drafting(options, checkpoint, model, speculation_of(options),
                             {.context = {default_context(model.trained_context)}, .snapshots = snapshots});
  Conversation conversation(drafting.get().load(), speculation_of(options));
  const bool interactive = is_terminal(Stream::Input);
  if (interactive) note(kChatHelp);

  Chat chat = empty_chat;
  SamplingSettings sampling = sampling_settings(options, model);
  LineReader reader;
  for (std::optional<std::string> message; (message = read_message(reader)) && message != "/exit";) {
    if (message == "/clear") chat = empty_chat;
    if (message == "/help") note(kChatHelp);
    if (message == "/clear" || message == "/help" || message->empty()) continue;
    try {
      const std::vector<uint32_t> prompt = chat.prompt(*message);
      const uint32_t stable = snapshots > 0 ? chat.stable_length(*message, prompt) : 0;
      const Reply reply = answer(options, conversation, tokenizer, {prompt, stable, sampling});
      ++sampling.seed;
      const bool stopped_unanswered = reply.report.ending == Ending::Cancelled && reply.tokens.empty();
      if (!stopped_unanswered) chat.add(*message, prompt, reply);
      if (!interactive && reply.report.ending == Ending::Cancelled) return kInterruptedStatus;
    } catch (const InputError& error) {
      if (!interactive) throw;
      complain(format_text("{} (the chat so far is kept; /clear starts again)", error.what()));
    }
  }
  return 0;
}

}  // namespace

int run_command(const Options& options) {
  const Checkpoint checkpoint = open_checkpoint(options);
  const Model model = load_model(checkpoint);
  const Tokenizer tokenizer(checkpoint);
  const bool has_prompt = options.prompt || !options.prompt_file.empty();
  const bool chats = options.chat || (!has_prompt && is_terminal(Stream::Input));
  if (chats && options.raw) throw InputError("--raw has no text to continue; give a prompt after the model");
  return (chats ? converse : answer_once)(options, checkpoint, model, tokenizer);
}

}  // namespace ridge
