#pragma once

#include "cli/flags.h"
#include "cli/options.h"

namespace ridge {

constexpr uint32_t kMostRows = 1 << 16;

// The flags that several subcommands share.
CLI::Option* declare_model(Flags& flags, Options& options);
void declare_json(Flags& flags, Options& options);
void declare_threads(Flags& flags, Options& options);
void declare_tests(Flags& flags, Options& options);
void declare_common(Flags& flags, Options& options);
void declare_sampling(Flags& flags, Options& options);
void declare_speculation(Flags& flags, Options& options, bool several);

}  // namespace ridge
