#include "convert/naming.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <vector>

#include "base/text_format.h"
#include "convert/conventions.h"
#include "model/weights.h"

namespace ridge {
namespace {

// After "mlp.experts." and any expert's number.
constexpr std::array<Names, 4> kExpertNames{{
    {"ffn_gate_exps", "gate_proj"},
    {"ffn_up_exps", "up_proj"},
    {"ffn_gate_up_exps", "gate_up_proj"},
    {"ffn_down_exps", "down_proj"},
}};

// After "mtp.".
std::vector<Names> draft_names() {
  std::vector<Names> names;
  std::ranges::copy_if(tensor_names(), std::back_inserter(names),
                       [](Names each) { return each.gguf.starts_with("nextn."); });
  return names;
}

bool take(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

// Consumes the prefix, a number and a dot.
std::optional<uint32_t> take_number(std::string_view& text, std::string_view prefix) {
  std::string_view rest = text;
  uint16_t number = 0;
  if (!take(rest, prefix)) return std::nullopt;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
  rest.remove_prefix(end - rest.data());
  if (error != std::errc() || !take(rest, ".")) return std::nullopt;
  text = rest;
  return number;
}

// Keeps any ".weight" or ".bias".
std::optional<std::string> translate(std::string_view name, std::span<const Names> table, bool to_gguf) {
  for (const auto& [gguf, hugging_face] : table) {
    std::string_view rest = name;
    if (!take(rest, to_gguf ? hugging_face : gguf) || (!rest.empty() && rest != ".weight" && rest != ".bias")) continue;
    return std::string(to_gguf ? gguf : hugging_face).append(rest);
  }
  return std::nullopt;
}

TensorPlace place_in_layer(std::string_view name, uint32_t layer, const Model& model) {
  if (take(name, "mlp.experts.")) {
    const std::optional<uint32_t> expert = take_number(name, "");
    std::string role = translate(name, kExpertNames, true).value_or(std::string(name));
    return {role.ends_with("_exps") ? role + ".weight" : role, layer, expert};
  }
  const std::string role = translate(name, tensor_names(), true).value_or(std::string(name));
  return {is_qwen35(model) && role == "ffn_norm.weight" ? "post_attention_norm.weight" : role, layer};
}

}  // namespace

TensorPlace place_in_gguf(std::string_view name) {
  const std::optional<uint32_t> layer = take_number(name, "blk.");
  return {std::string(name), layer};
}

std::string name_in_gguf(const TensorPlace& place) {
  return place.layer ? format_text("blk.{}.{}", *place.layer, place.role) : place.role;
}

std::optional<TensorPlace> place_in_folder(std::string_view name, const Model& model) {
  take(name, "language_model.");
  if (name == "lm_head.weight") return TensorPlace{"output.weight"};
  if (is_qwen35(model) && take(name, "mtp.")) {
    if (const auto layer = take_number(name, "layers.")) return place_in_layer(name, model.layers + *layer, model);
    const std::optional<std::string> role = translate(name, draft_names(), true);
    return role ? std::optional(TensorPlace{*role, model.layers}) : std::nullopt;
  }
  if (!take(name, "model.") || name.starts_with("mtp.")) return std::nullopt;
  take(name, "language_model.");
  if (const auto layer = take_number(name, "layers.")) return place_in_layer(name, *layer, model);
  return TensorPlace{translate(name, tensor_names(), true).value_or(std::string(name))};
}

std::string name_in_folder(const TensorPlace& place, const Model& model) {
  if (place.role == "output.weight") return "lm_head.weight";
  if (place.role.starts_with("nextn.")) {
    const std::optional<std::string> name = translate(place.role, draft_names(), false);
    return name ? "mtp." + *name : "";
  }
  std::string prefix = is_qwen35(model) ? "model.language_model." : "model.";
  if (place.layer >= model.layers) {
    prefix = format_text("mtp.layers.{}.", *place.layer - model.layers);
  } else if (place.layer) {
    prefix += format_text("layers.{}.", *place.layer);
  }
  if (place.expert)
    return format_text("{}mlp.experts.{}.{}", prefix, *place.expert, *translate(place.role, kExpertNames, false));
  return prefix + translate(place.role, tensor_names(), false).value_or(place.role);
}

}  // namespace ridge
