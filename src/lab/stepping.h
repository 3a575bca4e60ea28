#pragma once

// Drives one sequence on the calling thread, so that a measurement holds nothing but the steps that the scheduler
// takes.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "engine/engine.h"
#include "engine/sampler.h"
#include "engine/speculation/settings.h"

namespace ridge {

class Speculator;

// Called between the chunks of a prefill, when the sequence is whole. Returning false stops there.
using KeepGoing = std::function<bool()>;

// Sampler::draw, or something in its place.
using Draw = std::function<uint32_t(Sampler&, const Candidates&, const Sampler::ReadLogits&)>;

// Appends tokens in chunks of the engine's width. Returns false if it was stopped.
bool prefill(Engine& engine, Sequence& sequence, std::span<const uint32_t> tokens, const KeepGoing& keep_going = {});

// Appends one token or many, then draws the next, which it does not append. Returns nothing if it was stopped.
// The sampler must have observed the sequence so far.
std::optional<uint32_t> advance(Engine& engine, Sequence& sequence, Sampler& sampler, std::span<const uint32_t> tokens,
                                const KeepGoing& keep_going = {}, const Draw& draw = &Sampler::draw);

// Reads `token` and goes on drawing, until `on_token` returns false or the context is full. The last token drawn is not
// appended. The sampler must have observed the sequence so far.
DraftCounts write_tokens(Speculator& speculator, Sequence& sequence, Sampler& sampler, uint32_t token,
                         const std::function<bool(uint32_t)>& on_token, const Draw& draw = &Sampler::draw);

}  // namespace ridge
