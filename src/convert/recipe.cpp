#include "convert/recipe.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "base/setting.h"

namespace ridge {
namespace {

using enum WeightType;

constexpr std::array<Recipe, 6> kRecipes{{
    {"F16", Container::Gguf, F16, F16, F16, F16, 1},
    {"Q8_0", Container::Gguf, Q8_0, Q8_0, Q8_0, Q8_0, 7},
    {"Q4_0", Container::Gguf, Q4_0, Q4_0, Q6_K, Q4_0, 2},
    {"Q4_K_M", Container::Gguf, Q4_K, Q6_K, Q6_K, Q4_K, 15},
    {"HFQ4-G256", Container::Hfq, HFQ4_G256, HFQ4_G256, HFQ4_G256, Q8_0},
    {"MQ4", Container::Hfq, MQ4, MQ4, MQ4, Q8_0},
}};

std::string recipe_names() {
  std::string names;
  for (const Recipe& recipe : kRecipes) names += format_text("{}{}", names.empty() ? "" : ", ", recipe.name);
  return names;
}

bool has_word(std::string_view text, std::string_view word) {
  const auto is_inner = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at]));
  };
  const size_t at = text.rfind(word);
  return at != std::string_view::npos && !is_inner(at - 1) && !is_inner(at + word.size());
}

// The first and the last eighth of the layers, and every third between them.
bool is_favoured(const SourceTensor& tensor, uint32_t layers) {
  if (!tensor.is("attn_v") && !tensor.is("attn_qkv") && !tensor.role.starts_with("ffn_down")) return false;
  const uint32_t layer = tensor.layer.value_or(0);
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

// The next type to try for rows that are not whole blocks. None is coarser than the one that it stands in for.
WeightType substitute(WeightType type) {
  switch (type) {
    case Q4_K:
      return Q5_0;
    case MQ4:
    case HFQ4_G256:
      return HFQ4_G128;
    case Q6_K:
    case HFQ4_G128:
      return Q8_0;
    default:
      return F16;
  }
}

double bits(WeightType type) { return 8.0 * info(type).block_bytes / info(type).block_weights; }

}  // namespace

Recipe Recipe::named(std::string_view name) {
  const auto* recipe = std::ranges::find(kRecipes, upper_case(name), &Recipe::name);
  if (recipe != kRecipes.end()) return *recipe;
  throw InputError("Ridge cannot write '{}'; give {} one of {}", printable(name), Setting::OutputType, recipe_names());
}

Recipe Recipe::of_file(const std::filesystem::path& path) {
  const std::string name = upper_case(path.filename().string());
  if (name.ends_with(".HF4")) return named("HFQ4-G256");
  if (name.ends_with(".MQ4")) return named("MQ4");
  const auto is_named = [&](const Recipe& recipe) { return has_word(name, recipe.name); };
  if (std::ranges::count_if(kRecipes, is_named) == 1) return *std::ranges::find_if(kRecipes, is_named);
  throw InputError("the name {} does not say what to write; add {} with one of {}", printable_path(path.filename()),
                   Setting::OutputType, recipe_names());
}

void Recipe::check_file_name(const std::filesystem::path& path) const {
  const std::string ending = upper_case(path.extension().string());
  const bool gguf = container == Container::Gguf;
  if (gguf ? ending != ".HFQ" && ending != ".HF4" && ending != ".MQ4" : ending != ".GGUF") return;
  throw InputError("{} is written as {}, not as {}; change the name's ending or {}", name,
                   gguf ? "a GGUF" : "an HFQ file", printable_path(path.filename()), Setting::OutputType);
}

WeightType Recipe::type_of(const SourceTensor& tensor, uint32_t layers, bool tied) const {
  if (!tensor.is_matrix()) return container == Container::Gguf || tensor.is("rope_freqs") ? F32 : F16;
  WeightType type = is_favoured(tensor, layers) ? favoured : usual;
  if (tensor.is("output")) type = head;
  if (tensor.is("token_embd")) type = tied && bits(head) > bits(embedding) ? head : embedding;
  while (tensor.columns() % info(type).block_weights != 0) type = substitute(type);
  return type;
}

}  // namespace ridge
