#pragma once

// The subcommands, one a file. Each returns the exit status.

#include <functional>

#include "base/error.h"
#include "cli/options.h"

namespace ridge {

inline constexpr int kInterruptedStatus = 130;  // as a shell reports Ctrl-C

// Turns what the work throws into a message and an exit status.
int report_errors(const std::function<int()>& work) noexcept;

int run_command(const Options& options);
int serve_command(const Options& options);
int connect_command(const Options& options);
int bench_command(const Options& options);
int eval_command(const Options& options);
int profile_command(const Options& options);
int tune_command(const Options& options);
int doctor_command(const Options& options);
int audit_command(const Options& options);
int compare_command(const Options& options);
int bisect_command(const Options& options);
int optimize_command(const Options& options);
int tokenize_command(const Options& options);
int render_command(const Options& options);
int inspect_command(const Options& options);
int convert_command(const Options& options);
int pull_command(const Options& options);
int list_command(const Options& options);
int remove_command(const Options& options);

}  // namespace ridge
