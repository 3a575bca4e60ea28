#pragma once

// What kernels hand to the recorder. Nothing here is tied to a device.

#include <algorithm>
#include <array>
#include <bit>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <typeindex>
#include <vector>

#include "backend/gpu/params/common.h"

namespace ridge::gpu {

inline constexpr uint32_t kMostBindings = 12;
inline constexpr uint32_t kMostArguments = 32;

// Index into Resources.
using BufferId = uint32_t;

struct Binding {
  BufferId buffer = 0;
  bool written = false;
  uint32_t number = 0;  // its place among the kernel's buffers
};

// The bits of one of a kernel's structs (params/).
using Words = std::vector<uint32_t>;

template <class Fields>
Words words_of(const Fields& fields) {
  const auto words = std::bit_cast<std::array<uint32_t, sizeof(Fields) / sizeof(uint32_t)>>(fields);
  return {words.begin(), words.end()};
}

struct PipelineKey {
  std::string_view shader;
  uint32_t threads = 0;   // a multiple of the subgroup size
  uint32_t subgroup = 0;  // 0 for the device's usual size
  Words constants;
  std::type_index params = typeid(void);  // the kernel's struct, which must be the one that the shader was built for
  // The form of the kernel that synchronises its own reads and writes. Within a step, all have it or none.
  bool fenced = false;

  auto operator<=>(const PipelineKey&) const = default;
};

// The products of a layer whose experts are offloaded. The host reads the layer's routes, and sees to the misses.
enum class Turn {
  None,
  CachedExperts,    // those that the cache holds already; they need not wait for the host
  ArrivedExperts,   // follow them, if the host has brought more into the cache
  StreamedExperts,  // the cached, and those that the host has sent through the layer's stream
};

struct Dispatch {
  PipelineKey pipeline;
  std::vector<Binding> bindings;
  Words arguments;
  std::optional<uint32_t> passes_word;  // where the arguments have their params::Passes
  uint32_t most_passes = 256;
  std::array<uint32_t, 3> groups{1, 1, 1};
  double operations = 0;  // roughly, where there are many; bounds a submission

  // For profiles.
  uint32_t op = 0;
  std::string_view variant;
  bool usually_fused = false;

  Turn turn = Turn::None;  // starts before this dispatch
  uint32_t turn_rows = 0;
  bool ends_turn = false;

  // Whether it may run as several dispatches in turn, with the same result.
  bool divisible() const { return passes_word.has_value(); }

  Words arguments_of_pass(params::Passes passes) const {
    Words words = arguments;
    if (passes_word) std::ranges::copy(words_of(passes), words.begin() + *passes_word);
    return words;
  }
};

using Dispatches = std::vector<Dispatch>;

// Which form of a kernel to run, and on how many threads.
struct Launch {
  std::string_view shader;
  uint32_t threads = 0;
  uint32_t subgroup = 0;
  std::array<uint32_t, 3> groups{1, 1, 1};
  double operations = 0;
};

// For asking about a pipeline without dispatching it.
template <class Params>
PipelineKey pipeline_of(const Launch& launch, const decltype(Params::constants)& constants) {
  return {.shader = launch.shader,
          .threads = launch.threads,
          .subgroup = launch.subgroup,
          .constants = words_of(constants),
          .params = typeid(Params)};
}

// `Params` is a kernel's struct from params/.
template <class Params>
Dispatch dispatch_of(const Launch& launch, const Params& kernel) {
  Dispatch dispatch{.pipeline = {.shader = launch.shader,
                                 .threads = launch.threads,
                                 .subgroup = launch.subgroup,
                                 .params = typeid(Params)},
                    .groups = launch.groups,
                    .operations = launch.operations};
  if constexpr (requires { kernel.constants; }) dispatch.pipeline.constants = words_of(kernel.constants);
  if constexpr (requires { kernel.arguments; }) {
    static_assert(sizeof(kernel.arguments) <= kMostArguments * sizeof(uint32_t));
    dispatch.arguments = words_of(kernel.arguments);
  }
  if constexpr (requires { kernel.arguments.passes; })
    dispatch.passes_word = offsetof(decltype(kernel.arguments), passes) / sizeof(uint32_t);

  struct Slot {
    BufferId id;
    params::Access access;
  };
  const auto slots = std::bit_cast<std::array<Slot, sizeof(kernel.buffers) / sizeof(Slot)>>(kernel.buffers);
  static_assert(sizeof(slots) <= kMostBindings * sizeof(Slot));
  for (uint32_t i = 0; i < slots.size(); ++i) {
    if (slots[i].id == params::kUnbound) continue;
    dispatch.bindings.push_back(
        {.buffer = slots[i].id, .written = slots[i].access != params::Access::Read, .number = i});
  }
  return dispatch;
}

}  // namespace ridge::gpu
