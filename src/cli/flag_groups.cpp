#include "cli/flag_groups.h"

namespace ridge {
namespace {

void declare_offload(Flags& flags, Options& options) {
  OffloadOptions& offload = options.offload;
  flags.heading("Experts that do not fit the GPU");
  flags.whole("--n-cpu-moe", offload.cpu_layers, 0, 1024,
              "Layers whose experts stay on the CPU [a cache in every layer]");
  flags.whole("--route-tail-skip", offload.tail_skip, 1, 32,
              "Lossy: when decoding, drop uncached experts from this rank on, counting from 0 [off]");
  flags.value("--expert-ram", "SIZE", "The most RAM to take for copies of experts",
              [&](FlagValue given) { offload.host_bytes = parse_bytes(given); });
  flags.value("--pinned-ram", "SIZE", "The most of that which the GPU may see",
              [&](FlagValue given) { offload.pinned_bytes = parse_bytes(given); });
  flags.value("--copy-queue", "MODE", "Where experts are copied: shared or separate [as tuned]", [&](FlagValue given) {
    if (given.text != "shared" && given.text != "separate") given.refuse("shared or separate");
    options.copy_mode = given.text == "shared" ? CopyMode::Shared : CopyMode::Separate;
  });
}

}  // namespace

CLI::Option* declare_model(Flags& flags, Options& options) {
  return flags.path("MODEL", options.model,
                    "A GGUF or HFQ file, a Hugging Face folder, owner/repo[:quant] or its address");
}

void declare_json(Flags& flags, Options& options) { flags.toggle("--json", options.json, true, "Print JSON"); }

void declare_threads(Flags& flags, Options& options) {
  flags.whole("--threads,-t", options.threads, 1, 1024, "CPU threads [one a core]");
}

void declare_tests(Flags& flags, Options& options) {
  flags.lengths("-p,--prompt", options.prompt_lengths, "Prompt lengths; 0 for none [512]");
  flags.lengths("-n,--generate", options.reply_lengths, "Reply lengths; 0 for none [128]");
  flags.lengths("-d,--depth", options.depths, "Tokens already in the context [0]");
}

void declare_common(Flags& flags, Options& options) {
  declare_json(flags, options);
  flags.heading("Device");
  flags.value("--device", "NAME", "auto, cpu, vulkan or vulkan:N [auto]",
              [&](FlagValue given) { options.device = parse_device(given); });
  flags.whole("-c,--context", options.context, 1, kLongestContext, "Tokens to make room for");
  flags.value("--kv", "MODE", "Keys and values in f16, q8, asym4, asym3 or asym2 [f16]",
              [&](FlagValue given) { options.kv_mode = parse_kv_mode(given); });
  flags.whole("--kv-resident", options.resident_kv, kPageTokens, kLongestContext,
              "Tokens of a sparse attention's cache in VRAM; RAM has it whole [all]");
  flags.value("--precision", "MODE", "fast or exact [exact above 7 bits a weight]", [&](FlagValue given) {
    if (given.text != "fast" && given.text != "exact") given.refuse("fast or exact");
    options.precision = given.text == "fast" ? Precision::Fast : Precision::Exact;
  });
  flags.value("--vram", "SIZE", "The most device memory to take, such as 12G",
              [&](FlagValue given) { options.memory_limit = parse_bytes(given); });
  flags.whole("--gpu-layers", options.gpu_layers, 0, UINT32_MAX, "Layers on the GPU; the CPU runs the rest [all]");
  flags.whole("--submit-ms", options.submission_milliseconds, 1, 10000, "How long the GPU is kept at a time [200]");
  declare_threads(flags, options);
  flags.whole("--prefill", options.rows, 1, kMostRows, "Tokens read at once [as tuned on a GPU, 512 on the CPU]");
  flags.value("--kernel", "OP=VARIANT", "Force a kernel variant; may be repeated", [&](FlagValue given) {
    const size_t equals = given.text.find('=');
    if (equals == std::string_view::npos) given.refuse("OP=VARIANT, with names that `ridge inspect` lists");
    options.kernels[std::string(given.text.substr(0, equals))] = given.text.substr(equals + 1);
  });
  flags.value("--queues", "MODE", "The GPU's queue to use: compute or graphics [as tuned]", [&](FlagValue given) {
    if (given.text != "compute" && given.text != "graphics") given.refuse("compute or graphics");
    options.queue_mode = given.text == "compute" ? QueueMode::Compute : QueueMode::Graphics;
  });
  flags.toggle("--no-tune", options.no_tune, true, "Take default kernels, without checking or timing any");
  declare_offload(flags, options);
}

void declare_sampling(Flags& flags, Options& options) {
  SamplingDefaults& sampling = options.sampling;
  flags.heading("Sampling (the model's published values come before these defaults)");
  flags.real("--temp,--temperature", sampling.temperature, 0, 100, "0 takes the likeliest token [0.8]");
  flags.whole("--top-k", sampling.top_k, 0, UINT32_MAX, "0 keeps all [40]");
  flags.real("--top-p", sampling.top_p, 0, 1, "1 keeps all [0.95]");
  flags.real("--min-p", sampling.min_p, 0, 1, "Relative to the likeliest token [0]");
  flags.real("--repeat-penalty", sampling.repeat_penalty, 0.01F, 100, "Divides a recent token's logit [1]");
  flags.real("--presence-penalty", sampling.presence_penalty, -100, 100,
             "Taken once from a token that the reply has used [0]");
  flags.real("--frequency-penalty", sampling.frequency_penalty, -100, 100, "Taken from it for each use [0]");
  flags.whole("--repeat-last-n", options.penalty_window, 0, kLongestContext,
              "Tokens that --repeat-penalty counts as recent [64]");
  flags.whole("--seed", options.seed, 0, UINT64_MAX, "Makes the reply repeatable [random]");
}

void declare_speculation(Flags& flags, Options& options, bool several) {
  flags.heading("Speculation");
  if (several) {
    flags.value("--spec", "MODE,...", "Compare auto, off or numbers of drafts, each reply after a prompt",
                [&](FlagValue given) {
                  for (const Speculation speculation : parse_speculations(given))
                    options.speculations.push_back(speculation);
                });
    flags.path("--text", options.text_file, "With --spec: prompts are this text's start [random tokens]");
  } else {
    flags.value("--spec", "MODE", "Tokens to draft for a pass: auto, off or a number [auto]",
                [&](FlagValue given) { options.speculations = {parse_speculation(given)}; });
  }
  flags.path("--mtp", options.draft_head_file, "The MTP head's file or owner/repo[:quant], if the model lacks it");
  flags.value("--draft-vocab", "SET", "Its tokens: frequent, a number of them, en, cyrillic, cjk or all [frequent]",
              [&](FlagValue given) { options.draft_vocabulary = parse_draft_vocabulary(given); });
}

}  // namespace ridge
