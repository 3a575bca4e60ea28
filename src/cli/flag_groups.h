// The flags that several subcommands share. Each group fills one settings struct of a lower layer.

#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "cli/flags.h"
#include "runtime/preset.h"
#include "runtime/settings.h"

namespace ridge {

inline constexpr uint32_t kLargestBatch = 1 << 16;

Flag& declare_model(Flags& flags, std::string& model);
void declare_config(Flags& flags);  // declare_model includes it
void declare_json(Flags& flags, bool& json);
void declare_threads(Flags& flags, uint32_t& threads);

// For any settings with `prompts`, `generations` and `depths`. Returns the flag for prompts.
template <class Tests>
Flag& declare_tests(Flags& flags, Tests& tests) {
  Flag& prompts = flags.lengths("-p,--prompt", tests.prompts, "Tokens to prefill; 0 skips the test [512]");
  flags.lengths("-n,--generate", tests.generations, "Tokens to decode; 0 skips the test [128]");
  flags.lengths("-d,--depth", tests.depths, "Tokens already in the context [0]");
  return prompts;
}

// Throws InputError if every length is 0.
void require_a_test(std::span<const uint32_t> prompts, std::span<const uint32_t> generations);

// The groups below start headings of their own, so they come after a subcommand's own flags.
void declare_load(Flags& flags, LoadSettings& load);
void declare_sampling(Flags& flags, SamplingChoices& sampling);
void declare_preset(Flags& flags, Preset& preset);

// For a subcommand that loads no model: accepts the flags of declare_load, so that a script can give all the same ones.
void ignore_load_flags(Flags& flags);

}  // namespace ridge
