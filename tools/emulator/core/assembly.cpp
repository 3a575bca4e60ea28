#include "core/assembly.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "core/faults.h"
#include "core/lanes.h"

namespace emulator {
namespace {

using Kind = Operand::Kind;

// Any other word is taken for an operand, and so refused.
constexpr std::string_view kModifiers[] = {"bank_mask", "bound_ctrl", "clamp",           "div",        "dlc",
                                           "dpp8",      "dst_sel",    "dst_unused",      "fi",         "glc",
                                           "mul",       "neg_hi",     "neg_lo",          "nv",         "offen",
                                           "offset",    "offset0",    "offset1",         "op_sel",     "op_sel_hi",
                                           "quad_perm", "row_mask",   "row_half_mirror", "row_mirror", "row_ror",
                                           "row_share", "row_shl",    "row_shr",         "row_xmask",  "scope",
                                           "slc",       "src0_sel",   "src1_sel",        "th"};

struct NamedRegister {
  std::string_view name;
  unsigned index;
  unsigned registers = 1;
};

constexpr NamedRegister kNamedRegisters[] = {{"vcc", kVcc, 2},   {"vcc_lo", kVcc},   {"vcc_hi", kVcc + 1},
                                             {"exec", kExec, 2}, {"exec_lo", kExec}, {"exec_hi", kExec + 1},
                                             {"m0", kM0},        {"src_scc", kScc},  {"scc", kScc}};

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    const char letter = i < text.size() ? text[i] : ' ';
    depth += static_cast<int>(letter == '[' || letter == '(') - static_cast<int>(letter == ']' || letter == ')');
    if (depth > 0 || (letter != ' ' && letter != '\t' && letter != ',')) continue;
    if (i > start) words.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  return words;
}

std::string_view key_of(std::string_view word) { return word.substr(0, word.find(':')); }

bool strip(std::string_view& text, std::string_view before, std::string_view after = "") {
  if (!text.starts_with(before) || !text.ends_with(after)) return false;
  text = text.substr(before.size(), text.size() - before.size() - after.size());
  return true;
}

bool is_number(std::string_view text) { return std::isdigit(text[text.starts_with('-') ? 1 : 0]) != 0; }

uint64_t bits_of_constant(const std::string& text, Type type) {
  if (text.find('.') == std::string::npos) {
    const uint64_t bits = std::strtoull(text.c_str(), nullptr, 0);
    // A literal is the upper half of a double.
    return type == Type::F64 && text.starts_with("0x") && bits <= UINT32_MAX ? bits << 32 : bits;
  }
  const double value = std::strtod(text.c_str(), nullptr);
  if (type == Type::B64 || type == Type::F64) return to_bits(value);
  if (type == Type::F16 || type == Type::RawF16 || type == Type::Packed) return float_to_half(value);
  return to_bits(static_cast<float>(value));
}

}  // namespace

Assembly::Assembly(std::string_view text, const uint32_t* code, const Target& target)
    : text_(text), code_(code), generation_(target.generation()), halves_(target.wave_size / kLanes) {
  const std::vector<std::string_view> words = words_of(text);
  std::string_view name = words[0];
  for (const std::string_view suffix : {"_dpp", "_sdwa", "_e32", "_e64"}) strip(name, "", suffix);
  name_ = strip(name, "v_dual_") ? "v_" + std::string(name) : std::string(name);
  for (size_t i = 1; i < words.size(); ++i) {
    const bool modifies = std::ranges::find(kModifiers, key_of(words[i])) != std::end(kModifiers);
    (modifies ? modifiers_ : operands_).push_back(words[i]);
  }
}

Operand Assembly::source(size_t position, Type type) const {
  if (position >= operands_.size()) refuse("form of instruction");
  std::string_view text = operands_[position];
  Operand operand{.type = type};
  const uint32_t sign = has_16_bits(type) ? 1U << 15 : 1U << 31;
  if (strip(text, "neg(", ")") || (!is_number(text) && strip(text, "-"))) operand.flipped_bits = sign;
  if (strip(text, "|", "|")) operand.cleared_bits = sign;
  operand.extends_sign = strip(text, "sext(", ")");
  strip(text, "lit(", ")");
  if (is_number(text)) {
    operand.constant = bits_of_constant(std::string(text), type);
  } else if (text != "null" && text != "off") {
    parse_register(text, operand);
  }
  return operand;
}

Operand Assembly::result(size_t position, Type type) const {
  Operand operand = source(position, type);
  if (operand.kind == Kind::Constant) return {.kind = Kind::Scalar, .type = type, .index = kDiscarded};
  if (has_16_bits(type)) operand.width = 16;
  return operand;
}

void Assembly::parse_register(std::string_view text, Operand& operand) const {
  operand.kind = Kind::Scalar;
  if (const auto* named = std::ranges::find(kNamedRegisters, text, &NamedRegister::name);
      named != std::end(kNamedRegisters)) {
    operand.index = named->index;
    operand.registers = named->registers;
    return;
  }
  if (strip(text, "", ".h")) operand.shift = 16;
  strip(text, "", ".l");
  const bool trap = strip(text, "ttmp");
  if (!trap && strip(text, "v")) {
    operand.kind = Kind::Vector;
  } else if (!trap && !strip(text, "s")) {
    refuse("operand");
  }
  const bool range = strip(text, "[", "]");
  if (text.empty() || !is_number(text)) refuse("operand");
  const int first = std::stoi(std::string(text));
  operand.index = first + (trap ? kTrapTemporaries : 0);
  if (range) operand.registers = std::stoi(std::string(text.substr(text.find(':') + 1))) - first + 1;
}

std::optional<std::string_view> Assembly::modifier(std::string_view key) const {
  const auto found = std::ranges::find(modifiers_, key, key_of);
  if (found == modifiers_.end()) return std::nullopt;
  return found->substr(std::min(found->size(), key.size() + 1));
}

int32_t Assembly::number(std::string_view key, int32_t otherwise) const {
  const auto text = modifier(key);
  return text ? static_cast<int32_t>(std::strtoll(std::string(*text).c_str(), nullptr, 0)) : otherwise;
}

void Assembly::refuse(std::string_view what) const { stop("unknown " + std::string(what) + ": " + std::string(text_)); }

}  // namespace emulator
