#pragma once

// What kernels hand to the recorder. Nothing here is tied to a device.

#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace ridge::gpu {

inline constexpr uint32_t kMostBindings = 12;
inline constexpr uint32_t kMostArguments = 32;

// Index into Resources.
using BufferId = uint32_t;

struct Binding {
  BufferId buffer = 0;
  bool written = false;
};

inline Binding reads(BufferId buffer) { return {buffer, false}; }
inline Binding writes(BufferId buffer) { return {buffer, true}; }

// 32-bit values, in the order in which a shader declares them.
struct Words : std::vector<uint32_t> {
  using vector::vector;

  Words operator+(const Words& more) const {
    Words all = *this;
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }
};

inline uint32_t float_word(float value) { return std::bit_cast<uint32_t>(value); }

struct PipelineKey {
  std::string_view shader;
  uint32_t threads = 0;   // a multiple of the subgroup size
  Words constants;        // specialisation constants from id 2 on; 0 and 1 are the threads and the subgroup size
  uint32_t subgroup = 0;  // 0 for the device's usual size

  auto operator<=>(const PipelineKey&) const = default;
};

// What the host does for a layer whose experts are offloaded, before their products can start.
enum class Turn {
  None,
  CachedExperts,    // brings some into the cache, and computes the other misses
  StreamedExperts,  // may also send some through the layer's stream
};

struct Dispatch {
  PipelineKey pipeline;
  std::vector<Binding> bindings;
  Words arguments;  // push constants
  std::array<uint32_t, 3> groups{1, 1, 1};
  double operations = 0;  // roughly, where there are many; bounds a submission

  // For profiles.
  uint32_t op = 0;
  std::string_view variant;

  // Its last two arguments are `pass` and `passes`: it may run as that many dispatches in turn, with the same result.
  bool divisible = false;

  Turn turn = Turn::None;  // starts before this dispatch
  bool ends_turn = false;
};

using Dispatches = std::vector<Dispatch>;

}  // namespace ridge::gpu
