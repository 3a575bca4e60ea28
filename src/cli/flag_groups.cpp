#include "cli/flag_groups.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/operating_system.h"
#include "hub/catalogue_entry.h"

namespace ridge {
namespace {

void declare_device(Flags& flags, LoadSettings& load) {
  flags.heading("Device and memory");
  flags.value("--device", "NAME", "auto, cpu, vulkan[:N], hip[:N], or several GPUs such as vulkan:0,vulkan:1 [auto]",
              [&](FlagValue given) {
                const std::vector<DeviceChoice> devices = parse_devices(given);
                load.device.choice = devices.front();
                load.more_devices.assign(devices.begin() + 1, devices.end());
              });
  flags.whole("-c,--context", load.context, 1, kLongestContext, "The context size in tokens");
  flags.value("--kv", "MODE", "The KV cache's type: f16, q8, asym4, asym3 or asym2 [f16]",
              [&](FlagValue given) { load.kv_mode = parse_kv_mode(given); });
  flags.whole("--kv-resident", load.resident_kv, kPageTokens, kLongestContext,
              "With sparse attention: tokens of the KV cache to keep in VRAM, while RAM holds all of it [all]");
  flags.value("--precision", "MODE", "fast (int8 activations), exact or int4 (lossy) [exact above 7 bits per weight]",
              [&](FlagValue given) { load.precision = parse_precision(given); });
  flags.value("--vram", "SIZE", "The most memory to use on each device, such as 12G, or 12G,8G for two",
              [&](FlagValue given) {
                const std::vector<uint64_t> sizes = parse_sizes(given);
                load.memory_limit = sizes.front();
                load.more_memory_limits.assign(sizes.begin() + 1, sizes.end());
              });
  flags.whole("--gpu-layers", load.gpu_layers, 0, UINT32_MAX, "Layers on the GPU; the CPU runs the rest [all]");
  declare_threads(flags, load.device.threads);
  flags.whole("--prefill", load.rows, 1, kLargestBatch,
              "The batch size of prefill [as tuned on a GPU, 512 on the CPU]");
}

// Sets an option of the back end, which has two values.
void declare_device_option(Flags& flags, DeviceSetup& device, std::string_view flag, const char* option,
                           std::pair<const char*, const char*> values, std::string_view help) {
  flags.value(flag, "MODE", help, [=, &device](FlagValue given) {
    device.settings[option] = parse_either(given, values.first, values.second);
  });
}

// `least` is what the kernels need.
void declare_limit(Flags& flags, std::string_view flag, uint64_t& target, uint64_t least, std::string_view help) {
  flags.value(flag, "SIZE", help, [&target, least](FlagValue given) {
    target = parse_bytes(given);
    if (target < least) given.refuse(format_text("at least {}", format_bytes(least)));
  });
}

void declare_kernels(Flags& flags, LoadSettings& load) {
  flags.heading("GPU kernels");
  flags.toggle("--no-tune", load.tunes, false, "Use the default kernels, without checking or timing any");
  flags.value("--kernel", "OP=VARIANT", "Force a kernel variant; may be repeated", [&](FlagValue given) {
    const size_t equals = given.text.find('=');
    if (equals == std::string_view::npos) given.refuse("OP=VARIANT, with names that `ridge inspect` lists");
    load.kernels[std::string(given.text.substr(0, equals))] = given.text.substr(equals + 1);
  });
  declare_device_option(flags, load.device, "--queues", "queue", {"compute", "graphics"},
                        "With Vulkan, the queue to use: compute or graphics [as tuned]");
  declare_device_option(flags, load.device, "--barriers", "barriers", {"full", "light"},
                        "With Vulkan, the barriers between decode kernels: full or light [as tuned]");
  declare_device_option(flags, load.device, "--streams", "streams", {"1", "2"},
                        "With HIP, the streams that run kernels: 1 or 2 [as tuned]");
  flags.whole("--submit-ms", load.device.submission_milliseconds, 1, 10000,
              "The longest that one submission may occupy the GPU [200]");
  declare_limit(flags, "--max-shared", load.device.most_shared_bytes, uint64_t{32} << 10,
                "The most shared memory that a Vulkan kernel may use, such as 32K [the driver's limit]");
  declare_limit(flags, "--max-buffer", load.device.largest_buffer, uint64_t{128} << 20,
                "The largest buffer on the GPU, such as 2G [the driver's limit]");
}

void declare_offload(Flags& flags, LoadSettings& load) {
  OffloadOptions& offload = load.offload;
  flags.heading("Offloading MoE experts");
  flags.whole("--n-cpu-moe", offload.cpu_layers, 0, 1024,
              "Layers whose experts stay on the CPU [a cache of experts in every layer]");
  flags.whole("--route-tail-skip", offload.tail_skip, 1, 32,
              "Lossy: in decode, skip uncached experts from this rank on, counting from 0 [off]");
  flags.bytes("--expert-ram", offload.host_bytes, "The most RAM to use for offloaded experts");
  flags.bytes("--pinned-ram", offload.pinned_bytes, "The most of that RAM to pin for the GPU");
  declare_device_option(flags, load.device, "--copy-queue", "copy_queue", {"shared", "separate"},
                        "The queue that copies experts: shared or separate [as tuned]");
}

ChatMessage parse_message(FlagValue given) {
  constexpr std::pair<std::string_view, Role> kRoles[] = {
      {"system", Role::System}, {"user", Role::User}, {"assistant", Role::Assistant}};
  const auto [speaker, text] = hub::split_message(given.text);
  for (const auto& [name, role] : kRoles) {
    if (speaker == name) return {role, std::string(text)};
  }
  given.refuse("user:TEXT, assistant:TEXT or system:TEXT");
}

}  // namespace

Flag& declare_model(Flags& flags, std::string& model) {
  Flag& flag =
      flags.path("MODEL", model, "A name from `ridge list`, a file, a folder, owner/repo[:quant] or its address");
  flag.names_model = true;
  declare_config(flags);
  return flag;
}

void declare_config(Flags& flags) {
  flags.value("--config", "FILE",
              is_windows() ? R"(The aliases and models' settings [%LOCALAPPDATA%\ridge\models.toml])"
                           : "The aliases and models' settings [~/.config/ridge/models.toml]",
              parse_path);
}

void declare_json(Flags& flags, bool& json) { flags.toggle("--json", json, true, "Print JSON"); }

void declare_threads(Flags& flags, uint32_t& threads) {
  flags.whole("--threads,-t", threads, 1, 1024, "CPU threads [one per core]");
}

void require_a_test(std::span<const uint32_t> prompts, std::span<const uint32_t> generations) {
  if (std::ranges::max(prompts) == 0 && std::ranges::max(generations) == 0) {
    throw InputError("there is nothing to measure; give -p or -n a length above 0");
  }
}

void declare_load(Flags& flags, LoadSettings& load) {
  declare_device(flags, load);
  declare_kernels(flags, load);
  declare_offload(flags, load);
}

void declare_sampling(Flags& flags, SamplingChoices& sampling) {
  SamplingDefaults& values = sampling.values;
  flags.heading("Sampling (the model's published values come before these defaults)");
  flags.real("--temp,--temperature", values.temperature, 0, 100, "0 always takes the likeliest token [0.8]");
  flags.whole("--top-k", values.top_k, 0, UINT32_MAX, "Keep this many of the likeliest tokens; 0 keeps all [40]");
  flags.real("--top-p", values.top_p, 0, 1, "Keep the likeliest tokens up to this sum; 1 keeps all [0.95]");
  flags.real("--min-p", values.min_p, 0, 1, "Drop tokens under this share of the top probability [0]");
  flags.real("--repeat-penalty", values.repeat_penalty, 0.01F, 100, "Divides the logit of a recent token [1]");
  flags.real("--presence-penalty", values.presence_penalty, -100, 100,
             "Subtracted once from the logit of a token in the reply [0]");
  flags.real("--frequency-penalty", values.frequency_penalty, -100, 100, "The same, for each use of the token [0]");
  flags.whole("--repeat-last-n", sampling.penalty_window, 0, kLongestContext,
              "Tokens that --repeat-penalty counts as recent [64]");
  flags.whole("--seed", sampling.seed, 0, UINT64_MAX, "Makes the reply repeatable [random]");
}

void declare_preset(Flags& flags, Preset& preset) {
  flags.heading("Every conversation");
  flags.text("--system", preset.system, "The system prompt, unless a request has its own");
  flags.value("--message", "ROLE:TEXT", "A message to come before the conversation; may be repeated",
              [&](FlagValue given) { preset.messages.push_back(parse_message(given)); });
  flags.value("--stop", "TEXT", "End a reply at this text, unless a request has its own; may be repeated",
              [&](FlagValue given) {
                if (given.text.size() > kLongestStopString || preset.stop.size() == kMostStopStrings)
                  given.refuse(format_text("at most {} strings of {} bytes", kMostStopStrings, kLongestStopString));
                if (!given.text.empty()) preset.stop.emplace_back(given.text);
              });
  flags.whole("--default-max-tokens", preset.max_tokens, 1, UINT32_MAX,
              "The longest reply, unless a request has its own limit [until the context is full]");
  flags.value("--reasoning-effort", "LEVEL",
              "minimal, low, medium, high, xhigh or max, unless a request says [the template's]", [&](FlagValue given) {
                const auto* name = std::ranges::find(kEffortNames, given.text);
                if (name == std::end(kEffortNames)) given.refuse("minimal, low, medium, high, xhigh or max");
                preset.effort = static_cast<Effort>(name - std::begin(kEffortNames));
              });
}

void ignore_load_flags(Flags& flags) {
  const auto unused = std::make_shared<LoadSettings>();
  Flags all;
  declare_load(all, *unused);
  flags.heading("Ignored (accepted so that a script can give every command the same flags)");
  for (const Flag& flag : all.all()) {
    if (flags.find(flag.name()) != nullptr) continue;
    const auto check = [unused, take = flag.take](FlagValue given) { take(given); };
    flags.value(flag.names, flag.value_name, "", check).takes_value = flag.takes_value;
  }
}

}  // namespace ridge
