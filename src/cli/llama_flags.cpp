#include "cli/llama_flags.h"

#include <algorithm>

#include "base/error.h"
#include "base/split.h"

namespace ridge {
namespace {

struct Translation {
  std::string_view theirs;  // spellings, separated by spaces
  std::string_view ours;    // the flag or argument that a command must have for the advice to hold, if any
  std::string_view advice;  // empty if it is only to use that flag
};

constexpr std::string_view kMissing = "Ridge has nothing like it, so leave it out";

// Where a flag has several rows, the first that suits the command counts.
constexpr Translation kTranslations[] = {
    {"-m --model -mu --model-url", "MODEL", "give the model right after the command, without a flag"},
    {"-hf -hfr --hf-repo", "MODEL", "give owner/repo[:quant] right after the command, without a flag"},
    {"-m -hf -hfr --hf-repo", "--model", ""},
    {"-hff --hf-file", "", "name the model as owner/repo:FILE"},
    {"-hft --hf-token", "", "set HF_TOKEN"},
    {"--offline", "", "set HF_HUB_OFFLINE=1"},
    {"-cl --cache-list", "", "run `ridge list`"},

    {"-ngl --n-gpu-layers", "--gpu-layers", "all layers go on the GPU unless you give --gpu-layers N"},
    {"-ncmoe", "--n-cpu-moe", ""},
    {"-cmoe --cpu-moe -ot --override-tensor", "--n-cpu-moe",
     "experts that do not fit stay in RAM without a flag, or use --n-cpu-moe N"},
    {"-dev -mg --main-gpu", "--device", "use --device cpu, vulkan:N or hip:N"},
    {"--list-devices", "", "run `ridge doctor`"},
    {"-ts --tensor-split -sm --split-mode", "--device",
     "Ridge divides the layers among --device vulkan:0,vulkan:1 by itself, within --vram SIZE,SIZE"},
    {"--ctx-size", "-c", ""},
    {"-ctk -ctv --cache-type-k --cache-type-v", "--kv", "use --kv, such as --kv q8, for both keys and values"},
    {"-b --batch-size -ub --ubatch-size", "--prefill", ""},
    {"-tb --threads-batch", "--threads", ""},
    {"-fit --fit -fitt --fit-target", "--vram", "none is needed, since Ridge fits the free memory, or --vram SIZE"},
    {"-fa --flash-attn", "", "none is needed, since flash attention is always on"},
    {"--jinja", "", "none is needed, since Ridge always uses the model's Jinja template"},
    {"--mmap --no-mmap --mlock -lm --load-mode --no-warmup --swa-full -kvu --kv-unified --no-context-shift", "",
     "none is needed, so leave it out"},

    {"-p --prompt", "PROMPT", "give the prompt after the model, without a flag"},
    {"--n-prompt", "--prompt", ""},
    {"--n-gen", "--generate", ""},
    {"--n-depth", "--depth", ""},
    {"-o --output", "--json", "use --json for output that programs read"},
    {"-f --file -p --prompt", "--text", "use --text FILE"},
    {"--predict --n-predict", "--max-tokens", "use -n or --max-tokens"},
    {"-sys --system-prompt", "--system", ""},
    {"-sysf --system-prompt-file", "--system", "use --system \"$(cat FILE)\""},
    {"--chat-template --chat-template-file", "--template", "use --template FILE"},
    {"-rea --reasoning --reasoning-budget --chat-template-kwargs", "--no-think", "use --think or --no-think"},
    {"--reasoning-format", "", "none is needed, since each API gets thoughts in its own field"},
    {"-cnv --conversation -i --interactive -if --interactive-first", "--chat",
     "none is needed, since `ridge run MODEL` chats when it has no prompt"},
    {"-st --single-turn", "PROMPT", "none is needed, since a prompt after the model gets one reply"},
    {"-no-cnv --no-conversation", "--raw", ""},
    {"-s", "--seed", ""},
    {"-md --model-draft --spec-draft-model -hfd --hf-repo-draft --spec-draft-hf", "--drafter",
     "use --drafter for a DFlash or DSpark drafter, and --mtp for an MTP head"},
    {"--spec-type --draft --draft-n --draft-max --spec-draft-n-max", "--spec", "use --spec auto, off or a number"},

    {"-np", "--parallel", ""},
    {"-a", "--alias", ""},
    {"-cram", "--cache-ram", "use --cache-ram SIZE, such as 8G"},
    {"--slot-save-path", "--state-dir", ""},
    {"--cors-origins", "--allow-origin", ""},
    {"-v --verbose", "--log-requests", ""},
    {"-cb --cont-batching --cache-reuse --cache-prompt -ctxcp --ctx-checkpoints --metrics --webui --ui", "--port",
     "none is needed, since the server always does that"},

    {"-mm --mmproj -mmu --mmproj-url", "--mmproj", ""},
    {"--no-mmproj", "--mmproj", "use --mmproj none"},
    {"--image", "--image", ""},
    {"--lora --lora-scaled", "", "merge the adapter into the model first"},
    {"--context-shift --keep --rope-scaling --rope-scale --rope-freq-base --yarn-orig-ctx --override-kv", "", kMissing},
    {"--embedding --embeddings --rerank --reranking --pooling", "", "none is needed, since the model's files say that"},
    {"--no-webui -nkvo --no-kv-offload --numa --rpc", "", kMissing},
    {"--samplers --typical --mirostat --dry-multiplier --xtc-probability -co --color -mli", "", kMissing},
};

void refuse_if_llamas(std::string_view flag, std::string_view command, const Flags& flags) {
  bool is_theirs = false;
  for (const auto& [theirs, ours, advice] : kTranslations) {
    if (std::ranges::count(split(theirs, ' '), flag) == 0) continue;
    is_theirs = true;
    if (!ours.empty() && flags.find(ours) == nullptr) continue;
    throw InputError("{} is llama.cpp's flag; {}", flag,
                     advice.empty() ? format_text("use {}", ours) : std::string(advice));
  }
  if (is_theirs) throw InputError("{} is llama.cpp's flag, and `ridge {}` needs none; leave it out", flag, command);
}

}  // namespace

void refuse_llama_flags(std::string_view command, const Flags& flags, std::span<const std::string> words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (word == "--" || word == "--help" || word == "-h") return;
    if (!word.starts_with('-')) continue;
    const std::string_view name = word.substr(0, word.find('='));
    const Flag* ours = flags.find(name);
    if (ours == nullptr) {
      refuse_if_llamas(name, command, flags);
    } else if (name == word && ours->takes_value) {
      ++i;  // its value may look like a flag
    }
  }
}

}  // namespace ridge
