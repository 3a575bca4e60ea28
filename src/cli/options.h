#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/backend.h"
#include "runtime/settings.h"

namespace ridge {

// Of compare, bisect and optimize.
struct BuildOptions {
  std::optional<std::string> first;  // A, or GOOD
  std::optional<std::string> second;
  std::vector<std::string> runners;
  uint32_t step_seconds = 3600;
  std::string page_file;

  std::string repository;
  std::optional<std::string> build;
  std::string binary;
  std::optional<std::string> flags;

  std::optional<std::string> agent;
  std::optional<std::string> gate;
  std::string effort_file;
  std::vector<std::string> protected_paths;
  std::string work_folder;
  uint32_t cycles = UINT32_MAX;
  bool pin_clocks = false;
};

// Everything that the command line says. An empty string or list is a flag that was not given.
struct Options {
  int (*command)(const Options&) = nullptr;  // null once --help or --version has been answered
  std::string model;

  DeviceChoice device;
  std::optional<uint32_t> submission_milliseconds;
  std::optional<uint32_t> context;
  std::optional<Precision> precision;
  std::optional<uint64_t> memory_limit;
  std::optional<KvMode> kv_mode;
  std::optional<uint32_t> resident_kv;
  std::optional<uint32_t> gpu_layers;
  uint32_t threads = 0;
  std::optional<uint32_t> rows;  // --prefill, or eval's --batch
  std::map<std::string, std::string, std::less<>> kernels;
  std::optional<QueueMode> queue_mode;
  std::optional<CopyMode> copy_mode;
  OffloadOptions offload;
  bool no_tune = false;
  bool json = false;

  // run, serve, bench and profile
  SamplingDefaults sampling;
  std::optional<uint32_t> penalty_window;
  std::optional<uint64_t> seed;

  // run, serve, bench, eval and inspect
  std::vector<Speculation> speculations;  // several only for bench
  std::string draft_head_file;
  std::optional<std::string> draft_vocabulary;

  // run and render; serve takes the template, `thinking` and `max_tokens` too
  std::optional<std::string> prompt;
  std::string prompt_file;
  std::optional<std::string> system;
  std::string template_file;
  std::string request_file;
  std::optional<bool> thinking;
  uint32_t max_tokens = UINT32_MAX;
  bool raw = false;
  bool chat = false;

  // serve
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  std::optional<std::string> api_key;
  std::string api_key_file;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> allowed_origins;
  std::optional<std::string> alias;
  uint32_t parallel = 8;
  uint32_t queue = 64;
  std::optional<uint64_t> cache_vram;
  std::optional<uint64_t> cache_ram;
  std::optional<uint64_t> cache_disk;
  std::string state_folder;
  bool logs_requests = false;
  uint32_t stop_timeout_seconds = 30;
  uint32_t keep_awake_seconds = 1800;

  // connect, with serve's host, port and key
  std::optional<std::string> client;
  std::optional<std::string> url;

  // bench, profile, compare, bisect and optimize; audit's widths are its prompt lengths
  std::vector<uint32_t> prompt_lengths;
  std::vector<uint32_t> reply_lengths;
  std::vector<uint32_t> depths;
  std::optional<uint32_t> repetitions;

  // profile
  std::string trace_file;

  // tune
  bool quick = false;
  bool reset = false;
  bool show = false;

  // doctor
  bool report = false;

  BuildOptions builds;

  // audit
  WeightType weight_type = WeightType::Q4_K;
  std::string assembly_folder;

  // eval, tokenize and bench
  std::string text_file;
  std::string tokens_file;
  std::string logits_file;
  std::string reference_file;

  // convert, pull and rm
  std::string output_file;
  std::optional<std::string> recipe;
  bool force = false;
  bool all = false;

  // inspect
  bool list_metadata = false;
  bool list_tensors = false;
};

// Throws InputError for a command line that makes no sense.
Options parse_options(int count, const char* const* arguments);

}  // namespace ridge
