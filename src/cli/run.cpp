// `ridge run`: one reply, or a chat on the terminal.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "base/terminal.h"
#include "base/text_file.h"
#include "cli/answering.h"
#include "cli/chat_input.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/exit_status.h"
#include "cli/flag_groups.h"
#include "cli/image_input.h"
#include "cli/loading.h"
#include "cli/tower_flag.h"
#include "runtime/loaded_model.h"

namespace ridge {
namespace {

constexpr std::chrono::seconds kPatienceForInput{3};

struct RunOptions {
  std::string model;
  std::optional<std::string> prompt;
  std::string prompt_file;
  std::vector<std::string> images;
  uint32_t max_tokens = UINT32_MAX;
  bool raw = false;
  bool chat = false;
  std::string template_file;
  std::optional<bool> thinking;
  bool json = false;
  Preset preset;
  LoadSettings load;
  SamplingChoices sampling;
  DraftOptions drafts;
  TowerOption tower;
};

void declare(Flags& flags, RunOptions& options) {
  declare_model(flags, options.model).required();
  const Flag& prompt = flags.text("PROMPT", options.prompt, "Piped input follows it. With neither, a chat begins");
  const Flag& file = flags.path("--file,-f", options.prompt_file, "Text to follow the prompt; - is standard input");
  flags.whole("-n,--max-tokens", options.max_tokens, 0, UINT32_MAX, "The longest reply [until the context is full]");
  Flag& raw = flags.toggle("--raw", options.raw, true, "Continue the text, without a chat template");
  flags.repeated("--image", "FILE", options.images, "A PNG, JPEG, WebP or GIF image to show before the prompt")
      .excludes(raw);
  flags.toggle("--chat", options.chat, true, "Chat even if standard input is no terminal: a line is a message")
      .excludes(raw)
      .excludes(prompt)
      .excludes(file);
  flags.path("--template", options.template_file, "A Jinja or Go chat template, in place of the model's").excludes(raw);
  declare_tower(flags, options.tower);
  const Flag& think = flags.toggle("--think", options.thinking, true, "Turn the model's thinking on").excludes(raw);
  flags.toggle("--no-think", options.thinking, false, "Turn it off").excludes(raw).excludes(think);
  declare_json(flags, options.json);
  declare_preset(flags, options.preset);
  raw.excludes(*flags.find("--system")).excludes(*flags.find("--message"));
  declare_load(flags, options.load);
  declare_sampling(flags, options.sampling);
  declare_drafts(flags, options.drafts);
}

OpenedModel open_model(const RunOptions& options, Checkpoint checkpoint) {
  ChatSettings chat = read_chat_settings(options.template_file, options.thinking);
  chat.raw_only = options.raw;
  OpenedModel opened(std::move(checkpoint), chat);
  try {
    if (!options.raw) opened.prompter.require_chat();
  } catch (const NoChatTemplate& error) {
    throw InputError("{}; continue a text with --raw, or give --template FILE", error.message().cause());
  }
  return opened;
}

// One reply without images needs no tower, but one that was named is still checked.
void add_tower(const RunOptions& options, bool chats, OpenedModel& opened) {
  const bool has_use = chats || !options.images.empty();
  if (!has_use && options.tower.name.empty()) return;
  opened.add_tower(locate_tower(options.tower, opened.checkpoint.path(), Fetch::Weights), note);
  if (!has_use) opened.tower.reset();
  if (opened.tower && !options.images.empty()) opened.tower->is_required = true;
}

ModelSettings model_settings(const RunOptions& options, const Checkpoint& checkpoint) {
  return {.load = options.load,
          .drafts = open_drafts(options.drafts, checkpoint),
          .sampling = options.sampling,
          .max_tokens = options.max_tokens};
}

// It holds the system prompt and the opening messages, if there are any.
Request first_request(const RunOptions& options) {
  return with_preset({.max_tokens = options.max_tokens, .stream = true, .wants_verbatim = true}, options.preset);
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
  if (is_piped && !names_standard_input(options.prompt_file) && !names_standard_input(options.template_file) &&
      std::ranges::none_of(options.images, names_standard_input)) {
    // A slow producer cannot be told from a parent that never closes the pipe, and its text must not be lost.
    if (!await_input(kPatienceForInput)) note("waiting for standard input; add < /dev/null if it brings nothing");
    add(read_text_file("-"));
  }
  if (text.empty() && options.images.empty())
    throw InputError("the prompt is empty; give it after the model, or on standard input");
  return text;
}

int answer_once(const RunOptions& options, OpenedModel opened, const std::string& text, const PendingImages& images) {
  Request request = first_request(options);
  if (options.raw) {
    request.raw_text = text;
  } else {
    images.send(text, request);
  }
  Prepared prepared = opened.prompter.prepare(request);
  ModelSettings settings = model_settings(options, opened.checkpoint);
  settings.use = OneReply{static_cast<uint32_t>(prepared.prompt.tokens.size())};
  LoadedModel model(std::move(opened), settings, console_observer());
  if (!request.images.empty()) prepared = model.generator().prepare(request);  // memory may have made them smaller
  note_if_not_utf8(text, "the prompt");
  const std::unique_ptr<Reply> reply = model.generator().generate_alone(request, std::move(prepared));
  return show_reply(*reply, request.stop, options.json).was_stopped() ? kInterruptedStatus : 0;
}

// Adds the message and its reply to the chat, unless that is stopped before its first token. False if it is stopped.
bool take_turn(Generator& generator, Request& chat, const std::string& text, PendingImages& images, bool as_json) {
  Request request = chat;
  std::exchange(images, {}).send(text, request);
  note_if_not_utf8(text, "the message");
  const Answer answer =
      show_reply(*generator.generate_alone(request, generator.prepare(request)), request.stop, as_json);
  chat.seed = answer.outcome.seed + 1;
  if (!answer.was_stopped() || !answer.outcome.tokens.empty()) {
    chat.messages.insert(chat.messages.end(), {request.messages.back(), answer.message});
    chat.images = std::move(request.images);
  }
  return !answer.was_stopped();
}

void show_help(bool model_sees) {
  note(std::string(kChatHelp));
  if (model_sees) note(std::string(kImageHelp));
}

void add_image(const std::string& path, bool model_sees, PendingImages& images) {
  if (path.empty() || names_standard_input(path)) throw InputError("/image needs a file; give its path");
  images.add(path, model_sees);
}

int converse(const RunOptions& options, OpenedModel opened, PendingImages images) {
  const ModelSettings settings = model_settings(options, opened.checkpoint);
  LoadedModel model(std::move(opened), settings, console_observer());
  const bool sees = model.generator().card().sees;
  const bool interactive = is_terminal(Stream::Input);
  if (interactive) show_help(sees);

  Request chat = first_request(options);
  LineReader reader;
  int status = 0;
  for (ChatInput input; (input = read_chat_input(reader)).kind != ChatInput::Kind::Exit;) {
    if (input.kind == ChatInput::Kind::Clear) {
      chat.messages = first_request(options).messages;
      chat.images.clear();
      images = {};
    }
    if (input.kind == ChatInput::Kind::Help) show_help(sees);
    if (input.kind == ChatInput::Kind::Unknown) {
      complain(format_text("'{}' is not a command; use /clear, /help or /exit, or start with a space to send it",
                           printable(input.text)));
      if (!interactive) status = kRefusedStatus;
    }
    try {
      if (input.kind == ChatInput::Kind::Image) add_image(input.text, sees, images);
      if (input.kind != ChatInput::Kind::Message) continue;
      if (!take_turn(model.generator(), chat, input.text, images, options.json) && !interactive)
        return kInterruptedStatus;
    } catch (const InputError& error) {
      if (!interactive) throw;
      complain(Message::format("{} (the chat so far is kept; /clear starts again)", error.message()));
    }
  }
  return status;
}

int run(const RunOptions& options) {
  const bool is_piped = input_is_piped();  // before any file could take the place of a closed one
  const bool has_prompt = options.prompt || !options.prompt_file.empty();
  const bool chats = options.chat || (!has_prompt && is_terminal(Stream::Input));
  if (chats && options.raw) throw InputError("--raw has no text to continue; give a prompt after the model");
  OpenedModel opened = open_model(options, open_checkpoint(options.model, options.tower.model_check()));
  add_tower(options, chats, opened);
  PendingImages images;
  for (const std::string& path : options.images) images.add(path, opened.prompter.sees());
  if (chats) return converse(options, std::move(opened), std::move(images));
  const std::string text = read_prompt(options, is_piped);
  return answer_once(options, std::move(opened), text, images);
}

}  // namespace

Action run_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
