#pragma once

// What --json prints for the commands that run or describe a model. Scripts rely on these names.

#include <cstdint>
#include <span>
#include <string_view>

#include "lab/bench.h"
#include "lab/eval.h"
#include "lab/inspection.h"
#include "lab/profile.h"
#include "lab/speculation_bench.h"
#include "runtime/update.h"

namespace ridge {

void print_json(const Outcome& outcome, std::string_view reply);
void print_json(std::span<const BenchResult> results, std::string_view device);
void print_json(std::span<const SpeculationResult> results, std::string_view device);
void print_json(std::span<const Profile> profiles, std::string_view device);
void print_json(const Evaluation& evaluation);
void print_json(std::span<const uint32_t> tokens);
void print_json(const Inspection& found);
void print_json_listing(const Checkpoint& checkpoint, bool metadata, bool tensors);
// Without tokens, it has only the text.
void print_json_prompt(std::string_view prompt, std::span<const uint32_t> tokens);

}  // namespace ridge
