#pragma once

// The settings that change a model's arithmetic in a way that no architecture here computes.

#include "model/settings.h"

namespace ridge {

// Throws InputError, naming the setting, unless each is absent or has a value that changes nothing.
void refuse_foreign_settings(const Settings& settings);

// The same for one setting that only some architectures compute, and that is off at 0.
void refuse_if_set(const Settings& settings, Names names, std::string_view what);

// For decoders, from which some embedding models are made in that way.
void refuse_attention_both_ways(const Settings& settings);

}  // namespace ridge
