// `ridge run`: one reply, or a chat on the terminal.

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"
#include "base/terminal.h"
#include "base/text_file.h"
#include "cli/chat_input.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/exit_status.h"
#include "cli/flag_groups.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "engine/chat.h"
#include "runtime/placement.h"

namespace ridge {
namespace {

constexpr uint32_t kRoomForReply = 4096;  // after a prompt that outgrows the default context
constexpr std::chrono::seconds kPatienceForInput{3};

struct RunOptions {
  std::string model;
  std::optional<std::string> prompt;
  std::string prompt_file;
  uint32_t max_tokens = UINT32_MAX;
  bool raw = false;
  bool chat = false;
  std::optional<std::string> system;
  std::string template_file;
  std::optional<bool> thinking;
  bool json = false;
  LoadSettings load;
  SamplingChoices sampling;
  DraftOptions drafts;
};

void declare(Flags& flags, RunOptions& options) {
  declare_model(flags, options.model).required();
  const Flag& prompt = flags.text("PROMPT", options.prompt, "Piped input follows it. With neither, a chat begins");
  const Flag& file = flags.path("--file,-f", options.prompt_file, "Text to follow the prompt; - is standard input");
  flags.whole("-n,--max-tokens", options.max_tokens, 0, UINT32_MAX, "The longest reply [until the context is full]");
  const Flag& raw = flags.toggle("--raw", options.raw, true, "Continue the text, without a chat template");
  flags.toggle("--chat", options.chat, true, "Chat even if standard input is no terminal: a line is a message")
      .excludes(raw)
      .excludes(prompt)
      .excludes(file);
  flags.text("--system", options.system, "A system prompt").excludes(raw);
  flags.path("--template", options.template_file, "A Jinja chat template to use instead of the model's").excludes(raw);
  const Flag& think = flags.toggle("--think", options.thinking, true, "Turn the model's thinking on").excludes(raw);
  flags.toggle("--no-think", options.thinking, false, "Turn it off").excludes(raw).excludes(think);
  declare_json(flags, options.json);
  declare_load(flags, options.load);
  declare_sampling(flags, options.sampling);
  declare_drafts(flags, options.drafts);
}

Chat open_chat(const RunOptions& options, const Checkpoint& checkpoint, const Tokenizer& tokenizer) {
  if (options.template_file.empty() && !ChatTemplate::exists_in(checkpoint)) {
    throw InputError("this model has no chat template; continue a text with --raw, or give --template FILE");
  }
  return {tokenizer,
          options.template_file.empty() ? ChatTemplate(checkpoint, tokenizer)
                                        : ChatTemplate(read_text_file(options.template_file), tokenizer),
          options.system, options.thinking};
}

// As in `serve`, a model that can think has sampling values for each mode.
Turn chat_turn(const RunOptions& options, const Model& model, const Chat& chat, std::span<const uint32_t> prompt) {
  const SamplingDefaults& mode = chat.thinks(prompt) ? model.thinking_sampling : model.direct_sampling;
  return {.prompt = prompt,
          .sampling = sampling_settings(model, options.sampling, chat.can_think() ? mode : model.sampling),
          .rules = chat.rules(prompt)};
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
Reply answer(const RunOptions& options, Conversation& conversation, const Tokenizer& tokenizer, Turn turn) {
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

bool names_standard_input(const std::string& path) {
  std::error_code ignored;
  return path == "-" || path == "/dev/stdin" || path == "/dev/fd/0" ||
         std::filesystem::equivalent(path, "/dev/stdin", ignored);
}

// Its parts, with a blank line between them: the argument, the file, and what is piped in.
std::string read_prompt(const RunOptions& options, bool is_piped) {
  std::string text = options.prompt.value_or("");
  const auto add = [&](const std::string& part) { text += (text.empty() || part.empty() ? "" : "\n\n") + part; };
  if (!options.prompt_file.empty()) add(read_text_file(options.prompt_file));
  if (is_piped && !names_standard_input(options.prompt_file) && !names_standard_input(options.template_file)) {
    // A slow producer cannot be told from a parent that never closes the pipe, and its text must not be lost.
    if (!await_input(kPatienceForInput)) note("waiting for standard input; add < /dev/null if it brings nothing");
    add(read_text_file("-"));
  }
  if (text.empty()) throw InputError("the prompt is empty; give it after the model, or on standard input");
  return text;
}

int answer_once(const RunOptions& options, const Checkpoint& checkpoint, const Model& model, const Tokenizer& tokenizer,
                const std::string& text) {
  const std::optional<Chat> chat =
      options.raw ? std::nullopt : std::optional(open_chat(options, checkpoint, tokenizer));
  const std::vector<uint32_t> prompt = chat ? chat->prompt(text) : tokenizer.encode(text);
  require_room(options.load, model, "the prompt", prompt.size());

  const auto length = static_cast<uint32_t>(prompt.size());
  uint64_t context = std::max(default_context(model.trained_context), length + kRoomForReply);
  if (options.max_tokens != UINT32_MAX) context = uint64_t{length} + options.max_tokens;
  context = std::min<uint64_t>(context, longest_context(model));
  const uint32_t needed = options.max_tokens != UINT32_MAX ? context : length + kRoomForReply;
  Placement placement(checkpoint, model, options.load, open_drafts(options.drafts, checkpoint),
                      {.context = {.size = static_cast<uint32_t>(context), .needed = needed}}, console_observer());
  if (const uint32_t room = placement.load_options().capacity.context; length > room) {
    throw InputError("the prompt has {} tokens but memory allows a context of {}; shorten it or use a smaller model",
                     length, room);
  }
  note_if_not_utf8(text, "the prompt");
  Conversation conversation(placement.load(), options.drafts.settings.speculation.value_or(Speculation::automatic()));
  const Turn turn = chat ? chat_turn(options, model, *chat, prompt)
                         : Turn{.prompt = prompt, .sampling = sampling_settings(model, options.sampling)};
  return answer(options, conversation, tokenizer, turn).report.ending == Ending::Cancelled ? kInterruptedStatus : 0;
}

int converse(const RunOptions& options, const Checkpoint& checkpoint, const Model& model, const Tokenizer& tokenizer) {
  const Chat empty_chat = open_chat(options, checkpoint, tokenizer);
  const uint32_t snapshots = model.plan.state().recurrent_bytes_per_slot > 0 ? 1 : 0;
  Placement placement(checkpoint, model, options.load, open_drafts(options.drafts, checkpoint),
                      {.context = {default_context(model.trained_context)}, .snapshots = snapshots},
                      console_observer());
  Conversation conversation(placement.load(), options.drafts.settings.speculation.value_or(Speculation::automatic()));
  const bool interactive = is_terminal(Stream::Input);
  if (interactive) note(kChatHelp);

  Chat chat = empty_chat;
  uint64_t seed = sampling_settings(model, options.sampling).seed;
  LineReader reader;
  int status = 0;
  for (ChatInput input; (input = read_chat_input(reader)).kind != ChatInput::Kind::Exit;) {
    if (input.kind == ChatInput::Kind::Clear) chat = empty_chat;
    if (input.kind == ChatInput::Kind::Help) note(kChatHelp);
    if (input.kind == ChatInput::Kind::Unknown) {
      complain(format_text("'{}' is not a command; use /clear, /help or /exit, or start with a space to send it",
                           printable(input.text)));
      if (!interactive) status = 2;
    }
    if (input.kind != ChatInput::Kind::Message) continue;
    const std::string& message = input.text;
    try {
      const std::vector<uint32_t> prompt = chat.prompt(message);
      note_if_not_utf8(message, "the message");
      Turn turn = chat_turn(options, model, chat, prompt);
      turn.stable_length = snapshots > 0 ? chat.stable_length(message, prompt) : 0;
      turn.sampling.seed = seed;
      const Reply reply = answer(options, conversation, tokenizer, std::move(turn));
      ++seed;
      const bool stopped_unanswered = reply.report.ending == Ending::Cancelled && reply.tokens.empty();
      if (!stopped_unanswered) chat.add(message, prompt, reply);
      if (!interactive && reply.report.ending == Ending::Cancelled) return kInterruptedStatus;
    } catch (const InputError& error) {
      if (!interactive) throw;
      complain(Message::format("{} (the chat so far is kept; /clear starts again)", error.message()));
    }
  }
  return status;
}

int run(const RunOptions& options) {
  const bool is_piped = input_is_piped();  // before any file could take the place of a closed one
  const Checkpoint checkpoint = open_checkpoint(options.model, ModelCheck::Replies);
  const Model model = load_model(checkpoint);
  const Tokenizer tokenizer(checkpoint);
  const bool has_prompt = options.prompt || !options.prompt_file.empty();
  const bool chats = options.chat || (!has_prompt && is_terminal(Stream::Input));
  if (chats && options.raw) throw InputError("--raw has no text to continue; give a prompt after the model");
  if (chats) return converse(options, checkpoint, model, tokenizer);
  return answer_once(options, checkpoint, model, tokenizer, read_prompt(options, is_piped));
}

}  // namespace

Action run_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
