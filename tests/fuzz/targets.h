#pragma once

// Each target gives any bytes to one parser, and uses what comes out. It may throw InputError and nothing else.

#include <array>
#include <stdexcept>
#include <string_view>

#include "base/error.h"

namespace ridge::fuzz {

void gguf(std::string_view input);
void safetensors(std::string_view input);
void hfq(std::string_view input);
void tokenizer(std::string_view input);
void word_pieces(std::string_view input);
void chat_template(std::string_view input);
void reply(std::string_view input);
void schema(std::string_view input);
void request(std::string_view input);
void compressed_body(std::string_view input);
void saved_state(std::string_view input);
void saved_spellings(std::string_view input);
void tuning_record(std::string_view input);
void hub_name(std::string_view input);
void ollama_manifest(std::string_view input);
void settings_file(std::string_view input);
void go_chat_template(std::string_view input);
void image(std::string_view input);

inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

template <class Work>
void may_refuse(const Work& work) {
  try {
    work();
  } catch (const InputError&) {
    return;
  }
}

// An input that stands for several files has a line of four dashes between them.
template <size_t kCount>
std::array<std::string_view, kCount> sections(std::string_view input) {
  constexpr std::string_view kDivider = "\n----\n";
  std::array<std::string_view, kCount> parts;
  for (std::string_view& part : parts) {
    part = input.substr(0, input.find(kDivider));
    input.remove_prefix(std::min(input.size(), part.size() + kDivider.size()));
  }
  return parts;
}

struct Target {
  std::string_view name;  // also of its folder in seeds/
  void (*read)(std::string_view);

  void read_or_refuse(std::string_view input) const {
    may_refuse([&] { read(input); });
  }
};

inline constexpr Target kTargets[] = {
    {"gguf", gguf},
    {"safetensors", safetensors},
    {"hfq", hfq},
    {"tokenizer", tokenizer},
    {"template", chat_template},
    {"reply", reply},
    {"schema", schema},
    {"request", request},
    {"compressed", compressed_body},
    {"state", saved_state},
    {"spellings", saved_spellings},
    {"tuning", tuning_record},
    {"hub", hub_name},
    {"wordpiece", word_pieces},
    {"manifest", ollama_manifest},
    {"settings", settings_file},
    {"go_template", go_chat_template},
    {"image", image},
};

}  // namespace ridge::fuzz
