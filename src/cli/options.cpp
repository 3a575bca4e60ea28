#include "cli/options.h"

#include <array>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/printable.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/flag_groups.h"
#include "cli/llama_flags.h"
#include "cli/version.h"
#include "workshop/benchmark.h"

namespace ridge {
namespace {

constexpr uint32_t kMostRounds = 500;

// Leaves out the lists of flags that exclude each other.
struct ShortHelp : CLI::Formatter {
  ShortHelp() { column_width(34); }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_expected_min() == 0 ? "" : " " + option->get_type_name();
  }
};

void declare_run(Flags& flags, Options& options) {
  declare_model(flags, options)->required();
  CLI::Option* prompt = flags.text("PROMPT", options.prompt, "Piped input follows it. With neither, a chat begins");
  CLI::Option* file = flags.path("--file,-f", options.prompt_file, "Text to follow the prompt; - is standard input");
  flags.whole("-n,--max-tokens", options.max_tokens, 0, UINT32_MAX, "The longest reply [until the context is full]");
  CLI::Option* raw = flags.toggle("--raw", options.raw, true, "Continue the text, without a chat template");
  flags.toggle("--chat", options.chat, true, "Chat even if standard input is no terminal: a line is a message")
      ->excludes(raw, prompt, file);
  flags.text("--system", options.system, "A system message")->excludes(raw);
  flags.path("--template", options.template_file, "A Jinja chat template to use instead")->excludes(raw);
  CLI::Option* think = flags.toggle("--think", options.thinking, true, "Ask the template for thinking")->excludes(raw);
  flags.toggle("--no-think", options.thinking, false, "Ask it for none")->excludes(raw, think);
  declare_speculation(flags, options, false);
}

void declare_serve(Flags& flags, Options& options) {
  const auto size = [&](const char* name, std::optional<uint64_t>& target, const char* help) {
    return flags.value(name, "SIZE", help,
                       [&](FlagValue given) { target = given.text == "0" ? 0 : parse_bytes(given); });
  };
  const auto names = [&](const char* name, const char* kind, std::vector<std::string>& target, const char* help) {
    flags.value(name, kind, help, [&](FlagValue given) { target.emplace_back(given.text); });
  };
  declare_model(flags, options)->required();
  flags.path("--host", options.host, "The address to listen on [127.0.0.1]")->type_name("ADDRESS");
  flags.whole("--port", options.port, 0, UINT16_MAX, "0 takes any that is free [8080]");
  CLI::Option* key = flags.text("--api-key", options.api_key, "Demand this key on every route but /health");
  flags.path("--api-key-file", options.api_key_file, "The same, out of sight of other users")->excludes(key);
  names("--allow-host", "NAME", options.allowed_hosts, "Answer to this name too; may be repeated");
  names("--allow-origin", "ORIGIN", options.allowed_origins, "Let this site's pages call; may be repeated");
  flags.text("--alias", options.alias, "The model's name in replies and lists [its file's]");
  flags.whole("--parallel", options.parallel, 1, 256, "Requests that run at once [8]");
  flags.whole("--queue", options.queue, 0, 256, "Requests that may wait beyond those [64]");
  flags.whole("-n,--max-tokens", options.max_tokens, 1, UINT32_MAX, "Caps every reply [until the context is full]");
  flags.whole("--stop-timeout", options.stop_timeout_seconds, 0, UINT32_MAX,
              "Seconds that SIGTERM waits for open requests [30]");
  flags.whole("--keep-awake", options.keep_awake_seconds, 0, UINT32_MAX,
              "Seconds after the last request that the GPU is kept from suspending [1800]");
  flags.path("--template", options.template_file, "A Jinja chat template to use instead");
  CLI::Option* think = flags.toggle("--think", options.thinking, true, "Think unless a request says not to");
  flags.toggle("--no-think", options.thinking, false, "Think only if it says to")->excludes(think);
  flags.toggle("--log-requests", options.logs_requests, true, "Log each request's body, prompts included");
  flags.heading("Cache");
  size("--cache-vram", options.cache_vram, "Device memory beyond one context [a quarter of what is left]");
  size("--cache-ram", options.cache_ram, "RAM for what the device cannot hold [a quarter of it, up to 8G]");
  CLI::Option* folder = flags.path("--state-dir", options.state_folder, "Keep conversations here across restarts");
  size("--cache-disk", options.cache_disk, "The most that folder may hold [32G]")->needs(folder->type_name("FOLDER"));
  declare_speculation(flags, options, false);
}

void declare_connect(Flags& flags, Options& options) {
  flags.text("CLIENT", options.client, "claude, codex, opencode, qwen, aider, open-webui or openai");
  CLI::Option* host = flags.path("--host", options.host, "The server's address [127.0.0.1]")->type_name("ADDRESS");
  CLI::Option* port = flags.value("--port", "N", "Its port [8080]",
                                  [&](FlagValue given) { options.port = parse_whole(given, 1, UINT16_MAX); });
  flags.text("--url", options.url, "Both at once, as behind a reverse proxy")->excludes(host, port);
  flags.text("--api-key", options.api_key, "The server's key; it is not printed");
}

void declare_bench(Flags& flags, Options& options) {
  declare_model(flags, options)->required();
  declare_tests(flags, options);
  flags.whole("-r,--repetitions", options.repetitions, 1, 10000, "Timed runs of each test [5]");
  declare_speculation(flags, options, true);
}

void declare_profile(Flags& flags, Options& options) {
  declare_model(flags, options)->required();
  flags.lengths("-p,--prompt", options.prompt_lengths, "Widths of a prompt step; 0 for none [512]");
  flags.lengths("-n,--generate", options.reply_lengths, "Decode steps to take the median of; 0 for none [16]");
  flags.lengths("-d,--depth", options.depths, "Tokens already in the context [0]");
  flags.whole("-r,--repetitions", options.repetitions, 1, 10000, "Prompt steps to take the median of [3]");
  flags.path("--trace", options.trace_file, "Write the kernels of each step as a trace that Perfetto opens");
}

void declare_tune(Flags& flags, Options& options) {
  declare_model(flags, options)->required();
  CLI::Option* quick = flags.toggle("--quick", options.quick, true, "Search only as long as a first use does");
  CLI::Option* reset = flags.toggle("--reset", options.reset, true, "Also try variants in which Ridge has died");
  flags.toggle("--show", options.show, true, "Print the stored choices, and measure nothing")->excludes(quick, reset);
}

void declare_doctor(Flags& flags, Options& options) {
  flags.path("--model", options.model, "Also compare this model's prefill with its decoding");
  flags.toggle("--report", options.report, true, "Print all that a bug report needs about this machine");
}

void declare_audit(Flags& flags, Options& options) {
  CLI::Option* model = declare_model(flags, options);
  flags.lengths("-p,--widths", options.prompt_lengths, "Widths of the batches to compile for [1,8,512]");
  flags
      .value("--type", "TYPE", "Without a model: the weight type [Q4_K]",
             [&](FlagValue given) { options.weight_type = parse_weight_type(given); })
      ->excludes(model);
  flags.path("--assembly", options.assembly_folder, "Write each kernel's machine code into this folder");
}

void declare_benchmark(Flags& flags, Options& options) {
  flags.path("--model,-m", options.model, "The model to benchmark")->required();
  declare_tests(flags, options);
  flags.value("--runner", "COMMAND", "Goes before the benchmark, for another driver or host",
              [&](FlagValue given) { options.builds.runners.emplace_back(given.text); });
  flags.whole("--timeout", options.builds.step_seconds, 1, UINT32_MAX, "Seconds that any one step may take [3600]");
}

void declare_builds(Flags& flags, Options& options) {
  BuildOptions& builds = options.builds;
  declare_benchmark(flags, options);
  flags.path("--repository", builds.repository, "The git repository, which is only read [.]");
  flags.text("--build", builds.build, "The shell command that builds a worktree [./dev build]");
  flags.path("--binary", builds.binary, "What that builds [build/ridge]");
  flags.text("--flags", builds.flags, "More flags for bench, such as --flags='--device cpu'");
}

void declare_compare(Flags& flags, Options& options) {
  flags.text("A", options.builds.first, "A ridge or a llama-bench with its flags; 'ridge' is this one")->required();
  flags.text("B", options.builds.second, "The same; a second --runner is its own")->required();
  declare_benchmark(flags, options);
  flags.whole("-r,--rounds", options.repetitions, kFewestRounds, kMostRounds, "Runs of each side [12]");
  flags.path("--html", options.builds.page_file, "Also write a page with plots");
  declare_json(flags, options);
}

void declare_bisect(Flags& flags, Options& options) {
  flags.text("GOOD", options.builds.first, "A fast commit")->required();
  flags.text("BAD", options.builds.second, "A later, slow one")->required();
  declare_builds(flags, options);
  declare_json(flags, options);
}

void declare_optimize(Flags& flags, Options& options) {
  BuildOptions& builds = options.builds;
  flags.text("--agent", builds.agent, "A shell command that reads its task and edits the present folder")->required();
  declare_builds(flags, options);
  flags.path("--effort", builds.effort_file, "A document for the agent: aims, ideas, dead ends");
  flags.text("--gate", builds.gate, "The shell command that checks accuracy [the project's gate]");
  flags.value("--protect", "PATH", "Also reject changes to paths that start so; may be repeated",
              [&](FlagValue given) { builds.protected_paths.emplace_back(given.text); });
  flags.path("--work", builds.work_folder, "The folder for the ledger and the worktrees [in the cache]");
  flags.whole("--cycles", builds.cycles, 0, UINT32_MAX, "Stop when the ledger holds this many [never]");
  flags.whole("-r,--rounds", options.repetitions, kFewestRounds, kMostRounds, "Runs of each side in a comparison [12]");
  flags.toggle("--pin-clocks", builds.pin_clocks, true, "Hold amdgpu cards at their high power level meanwhile");
}

void declare_eval(Flags& flags, Options& options) {
  declare_model(flags, options)->required();
  CLI::Option* tokens = flags.path("--tokens", options.tokens_file, "Token ids; needs no tokenizer");
  flags.path("--text", options.text_file, "Text to tokenize")->excludes(tokens);
  flags.whole("--batch", options.rows, 1, kMostRows, "Tokens a step; the same as --prefill");
  flags.path("--logits", options.logits_file, "Write the logits as .npy: f32, a row a position");
  flags.path("--against", options.reference_file, "Compare with the logits in this .npy");
  CLI::Option* draft =
      flags.value("--draft", "N", "Take the logits of the MTP head's Nth draft instead", [&](FlagValue given) {
        options.speculations = {{static_cast<uint32_t>(parse_whole(given, 1, kMostDrafts))}};
        options.draft_vocabulary = "all";
      });
  flags.path("--mtp", options.draft_head_file, "That head, if the model's own file lacks it")->needs(draft);
}

void declare_tokenize(Flags& flags, Options& options) {
  declare_model(flags, options)->required();
  flags.path("--text", options.text_file, "The text; - is standard input")->required();
}

void declare_render(Flags& flags, Options& options) {
  declare_model(flags, options);
  flags.path("REQUEST", options.request_file, "An OpenAI chat request as JSON; - is standard input");
  flags.path("--template", options.template_file, "A Jinja chat template; MODEL is then optional");
}

void declare_inspect(Flags& flags, Options& options) {
  declare_model(flags, options)->required();
  flags.toggle("--metadata", options.list_metadata, true, "List the keys instead, even of a model that cannot run");
  flags.toggle("--tensors", options.list_tensors, true, "List the tensors instead, likewise");
  declare_speculation(flags, options, false);
}

void declare_convert(Flags& flags, Options& options) {
  declare_model(flags, options)->required();
  flags.path("OUTPUT", options.output_file, "The file to write")->required();
  flags.text("--type", options.recipe, "F16, Q8_0, Q4_0, Q4_K_M, HFQ4-G256 or MQ4 [as OUTPUT's name says]")
      ->type_name("TYPE");
  flags.toggle("--force", options.force, true, "Replace OUTPUT if it exists");
  declare_threads(flags, options);
  declare_json(flags, options);
}

void declare_hub_model(Flags& flags, Options& options) {
  flags.path("MODEL", options.model, "owner/repo[:quant], or its address on the hub")->required();
  declare_json(flags, options);
}

void declare_pull(Flags& flags, Options& options) {
  declare_hub_model(flags, options);
  flags.toggle("--force", options.force, true, "Download it even if Ridge cannot run it");
}

void declare_list(Flags& flags, Options& options) {
  flags.path("REPOSITORY", options.model, "List what owner/repo offers instead");
  declare_json(flags, options);
}

void declare_remove(Flags& flags, Options& options) {
  declare_hub_model(flags, options);
  flags.toggle("--all", options.all, true, "Remove all that is cached of the repository");
}

struct Subcommand {
  const char* name;
  const char* help;
  const char* example;  // what follows the name
  int (*command)(const Options&);
  void (*declare)(Flags&, Options&);
  bool samples = false;
  bool takes_device = true;
};

constexpr std::array kSubcommands{
    Subcommand{"run", "Answer a prompt, or chat", "HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\"",
               run_command, declare_run, true},
    Subcommand{"serve", "Serve the OpenAI, Anthropic and Ollama APIs",
               "model.gguf --port 8080 --state-dir ~/.cache/ridge/state", serve_command, declare_serve, true},
    Subcommand{"connect", "Print an agent's settings for a server", "claude --port 8080", connect_command,
               declare_connect},
    Subcommand{"bench", "Measure tokens a second", "model.gguf -p 512,2048 -n 128", bench_command, declare_bench, true},
    Subcommand{"profile", "Time each kernel", "model.gguf -p 2048 --trace trace.json", profile_command, declare_profile,
               true},
    Subcommand{"tune", "Check and time the kernel variants at length", "model.gguf --quick", tune_command,
               declare_tune},
    Subcommand{"doctor", "Say what slows this machine, and how to fix it", "--model model.gguf", doctor_command,
               declare_doctor},
    Subcommand{"audit", "Compile every kernel variant and print the driver's statistics", "--type Q4_K -p 1,512",
               audit_command, declare_audit},
    Subcommand{"compare", "Tell whether one build or engine is faster", "ridge 'ridge --kv q8' -m model.gguf",
               compare_command, declare_compare, false, false},
    Subcommand{"bisect", "Find the commit that slowed a benchmark", "HEAD~20 HEAD -m model.gguf", bisect_command,
               declare_bisect, false, false},
    Subcommand{"optimize", "Keep an agent's changes only if they gain", "--agent ./agent.sh -m model.gguf --cycles 5",
               optimize_command, declare_optimize, false, false},
    Subcommand{"eval", "Measure perplexity, and compare logits", "model.gguf --text sample.txt", eval_command,
               declare_eval},
    Subcommand{"tokenize", "Print a text's token ids", "model.gguf --text sample.txt", tokenize_command,
               declare_tokenize},
    Subcommand{"render", "Print the prompt that a chat request becomes", "model.gguf request.json", render_command,
               declare_render},
    Subcommand{"inspect", "Describe a model and the memory that it needs", "model.gguf -c 8192 --kv q8",
               inspect_command, declare_inspect},
    Subcommand{"convert", "Write a model as a GGUF or HFQ file", "HuggingFaceTB/SmolLM2-135M-Instruct smol-Q8_0.gguf",
               convert_command, declare_convert, false, false},
    Subcommand{"pull", "Download a model, or its newest revision", "HuggingFaceTB/SmolLM2-135M-Instruct", pull_command,
               declare_pull, false, false},
    Subcommand{"list", "List the downloaded models, or a repository's", "HuggingFaceTB/SmolLM2-135M-Instruct",
               list_command, declare_list, false, false},
    Subcommand{"rm", "Remove a downloaded model", "HuggingFaceTB/SmolLM2-135M-Instruct", remove_command, declare_remove,
               false, false},
};

// Not as CLI11's footer, which some of its versions would wrap.
std::string help_with_example(const CLI::App& app) {
  const Subcommand* shown = &kSubcommands.front();
  for (const Subcommand& subcommand : kSubcommands) {
    if (app.got_subcommand(subcommand.name)) shown = &subcommand;
  }
  return format_text("{}\nExample: ridge {} {}\n", app.help(), shown->name, shown->example);
}

[[noreturn]] void refuse_command(std::string_view given) {
  std::string names;
  for (const Subcommand& subcommand : kSubcommands) names += format_text("{}, ", subcommand.name);
  throw InputError("{}; start with one of {}or --help",
                   given.empty() ? "no command was given" : format_text("'{}' is not a command", given), names);
}

[[noreturn]] void refuse_arguments(const CLI::App& subcommand, const CLI::ParseError& error) {
  const std::string help = format_text("see `ridge {} --help`", subcommand.get_name());
  const std::vector<std::string> extras = subcommand.remaining();
  if (extras.empty()) throw InputError("{}; {}", error.what(), help);
  const std::string extra = printable(extras[0]);
  if (extra.starts_with('-')) throw InputError("'{}' is not a flag of this command; {}", extra, help);
  throw InputError("'{}' is one argument too many; put text with spaces in quotes, or {}", extra, help);
}

// Before parsing, which would read -fa as the file "a" and -ngl as -n gl.
void refuse_llama_flags(const CLI::App& subcommand, std::span<const char* const> words) {
  const auto find = [&](std::string_view flag) { return subcommand.get_option_no_throw(std::string(flag)); };
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (word == "--" || word == "--help" || word == "-h") return;
    if (!word.starts_with('-')) continue;
    const std::string_view flag = word.substr(0, word.find('='));
    if (const CLI::Option* ours = find(flag)) {
      if (flag == word && ours->get_expected_min() > 0) ++i;  // its value may look like a flag
    } else {
      refuse_llama_flag(flag, subcommand.get_name(), [&](std::string_view name) { return find(name) != nullptr; });
    }
  }
}

}  // namespace

Options parse_options(int count, const char* const* arguments) {
  Options options;
  CLI::App app("Ridge runs large language models on Vulkan GPUs and on the CPU.", "ridge");
  app.set_version_flag("--version", format_text("ridge {}", kVersion));
  app.require_subcommand(1);
  app.formatter(std::make_shared<ShortHelp>());
  for (const Subcommand& subcommand : kSubcommands) {
    CLI::App& child = *app.add_subcommand(subcommand.name, subcommand.help);
    child.callback([&] { options.command = subcommand.command; });
    Flags flags(child);
    subcommand.declare(flags, options);
    if (subcommand.takes_device) declare_common(flags, options);
    if (subcommand.samples) declare_sampling(flags, options);
    if (count > 1 && child.get_name() == arguments[1]) refuse_llama_flags(child, {arguments + 2, arguments + count});
  }

  std::vector<const char*> words(arguments, arguments + count);
  if (count > 1 && std::string_view(words[1]) == "help") {
    words.erase(words.begin() + 1);
    words.push_back("--help");
  }
  try {
    app.parse(count, words.data());
  } catch (const CLI::CallForVersion& version) {
    write_to(Stream::Output, format_text("{}\n", version.what()));
  } catch (const CLI::Success&) {
    write_to(Stream::Output, help_with_example(app));
  } catch (const CLI::ParseError& error) {
    const std::string_view first = count > 1 ? words[1] : "";
    if (app.get_subcommands().empty() || app.get_subcommands()[0]->get_name() != first) refuse_command(first);
    refuse_arguments(*app.get_subcommands()[0], error);
  }
  return options;
}

}  // namespace ridge
