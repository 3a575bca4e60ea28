#include "cli/commands.h"

namespace ridge {
namespace {

constexpr Command kEveryday[] = {
    {"run", run_command, "Answer a prompt, or chat", "HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\""},
    {"serve", serve_command, "Serve the OpenAI, Anthropic and Ollama APIs",
     "model.gguf --port 8080 --state-dir ~/.cache/ridge/state"},
    {"connect", connect_command, "Print the settings that connect an agent to a server", "claude --port 8080"},
};

constexpr Command kModels[] = {
    {"pull", pull_command, "Download a model, or its newest revision", "HuggingFaceTB/SmolLM2-135M-Instruct"},
    {"list", list_command, "List the downloaded models, or those of a repository",
     "HuggingFaceTB/SmolLM2-135M-Instruct"},
    {"rm", remove_command, "Remove a downloaded model", "HuggingFaceTB/SmolLM2-135M-Instruct"},
    {"inspect", inspect_command, "Describe a model and the memory that it needs", "model.gguf -c 8192 --kv q8"},
    {"convert", convert_command, "Convert or quantise a model to a GGUF or HFQ file",
     "HuggingFaceTB/SmolLM2-135M-Instruct smol-Q8_0.gguf"},
};

constexpr Command kSpeed[] = {
    {"doctor", doctor_command, "Say what slows this machine, and how to fix it", "--model model.gguf"},
    {"bench", bench_command, "Measure prefill and decode speed", "model.gguf -p 512,2048 -n 128"},
    {"tune", tune_command, "Search thoroughly for this GPU's fastest kernels", "model.gguf --quick"},
    {"profile", profile_command, "Time each kernel", "model.gguf -p 2048 --trace trace.json"},
};

constexpr Command kOutput[] = {
    {"eval", eval_command, "Measure perplexity, and compare logits", "model.gguf --text sample.txt"},
    {"tokenize", tokenize_command, "Print a text's token ids", "model.gguf --text sample.txt"},
    {"render", render_command, "Print the prompt that a chat request becomes", "model.gguf request.json"},
};

constexpr Command kDevelopment[] = {
    {"compare", compare_command, "Tell whether one build or engine is faster", "ridge 'ridge --kv q8' -m model.gguf"},
    {"bisect", bisect_command, "Find the commit that slowed a benchmark", "HEAD~20 HEAD -m model.gguf"},
    {"optimize", optimize_command, "Let an agent edit Ridge, and keep what makes it faster",
     "--agent ./agent.sh -m model.gguf --cycles 5"},
    {"audit", audit_command, "Compile every kernel and print the driver's statistics", "--type Q4_K -p 1,512"},
};

constexpr CommandGroup kGroups[] = {{"Use a model", kEveryday},
                                    {"Manage models", kModels},
                                    {"Check speed", kSpeed},
                                    {"Check prompts and accuracy", kOutput},
                                    {"Develop Ridge", kDevelopment}};

}  // namespace

std::span<const CommandGroup> command_groups() { return kGroups; }

}  // namespace ridge
