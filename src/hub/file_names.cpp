#include "hub/file_names.h"

#include "base/letter_case.h"
#include "hub/ascii.h"

namespace ridge::hub {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool is_separator(char c) { return std::string_view("-._/ ").find(c) != kNone; }

bool starts_word(std::string_view text, size_t at) { return at == 0 || is_separator(text[at - 1]); }

size_t find_word(std::string_view text, std::string_view word) {
  for (size_t at = text.find(word); at != kNone; at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    if (starts_word(text, at) && (end == text.size() || is_separator(text[end]))) return at;
  }
  return kNone;
}

bool starts_then_digit(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) {
    return text.starts_with(start) && text.size() > start.size() && is_digit(text[start.size()]);
  });
}

bool starts_quantised(std::string_view text) { return starts_then_digit(text, {"q", "iq", "tq", "mxfp", "nvfp"}); }

bool starts_quant(std::string_view text) {
  return starts_quantised(text) ||
         std::ranges::any_of(kUnquantised, [&](std::string_view type) { return text.starts_with(type); });
}

// Models that were quantised with an importance matrix often say so, but they also name their quantisation.
bool is_importance_matrix(std::string_view name) {
  if (name.starts_with(kImportanceKind)) return true;
  const std::string quant = quant_in(name);
  return find_word(name, kImportanceKind) != kNone && !starts_quantised(quant) && !quant.starts_with(kMixPrefix);
}

}  // namespace

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool stays_inside(std::string_view path) {
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == 0x7f || c == '\\'; };
  if (path.empty() || path.ends_with('/') || std::ranges::any_of(path, is_odd)) return false;
  while (!path.empty()) {
    const std::string_view step = take_until(path, '/');
    if (step.empty() || step == "." || step == "..") return false;
  }
  return true;
}

bool is_hfq(std::string_view path) {
  const std::string name = lower_case(file_name(path));
  if (name.find('.') == kNone) return false;
  const std::string ending = name.substr(name.rfind('.') + 1);
  return ending == "hfq" || ending == "q8" || starts_then_digit(ending, {"mq", "hf", "hfq", "mfp"});
}

std::string quant_in(std::string_view stem) {
  const std::string lower = lower_case(stem);
  for (size_t start = lower.size(); start-- > 0;) {
    if (!starts_word(lower, start) || !starts_quant(std::string_view(lower).substr(start))) continue;
    const size_t end = std::min(lower.find_first_of("-./ ", start), lower.size());
    const bool is_mix =
        std::string_view(lower).substr(0, start).ends_with(kMixPrefix) && starts_word(lower, start - kMixPrefix.size());
    if (is_mix) start -= kMixPrefix.size();
    return std::string(stem.substr(start, end - start));
  }
  return "";
}

std::string_view companion_kind(std::string_view path, bool beside_model) {
  const std::string lower = lower_case(path);
  const std::string_view name = file_name(lower);
  if (name.find(kProjectorKind) != kNone) return kProjectorKind;
  for (const std::string_view kind : kDrafterKinds) {
    if (find_word(lower, kind) != kNone || find_word(lower, std::string(kind) + "2") != kNone) return kind;
  }
  if (find_word(name, kHeadKind) == 0 || name.ends_with(".mtp")) return kHeadKind;
  if (is_importance_matrix(name)) return kImportanceKind;
  return beside_model && find_word(lower, kHeadKind) != kNone ? kHeadKind : "";
}

std::string without_word(std::string path, std::string_view word) {
  for (size_t at = 0; (at = find_word(lower_case(path), word)) != kNone;) {
    const bool starts_name = at == 0 || path[at - 1] == '/';
    path.erase(starts_name ? at : at - 1, word.size() + 1);
  }
  return path;
}

}  // namespace ridge::hub
