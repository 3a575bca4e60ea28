#pragma once

// The types of the fields from which the other headers of this folder define each kernel's interface.
//
// A kernel is a struct with up to three members:
//
//   constants  are compiled into the kernel when a model loads; a shader sees them in capitals
//   buffers    say whether the kernel reads or writes each, from which the barriers follow
//   arguments  are passed with each dispatch
//
// A struct whose name ends in Constants or Buffers is a group of those, and a shader sees its fields without a prefix.
// The build turns the headers into GLSL (cmake/kernel_params.cmake), so they may hold only structs, enums and
// constants.

#include <cstdint>

namespace ridge::gpu::params {

// A bool of 32 bits.
struct Flag {
  constexpr Flag() = default;
  constexpr Flag(bool set) : word(set) {}
  constexpr explicit operator bool() const { return word != 0; }

  uint32_t word = 0;
};

enum class Access : uint32_t { Read, Write, ReadWrite };

// For a buffer that the dispatched form of a kernel does not use.
inline constexpr uint32_t kUnbound = 0xFFFFFFFF;

// It has no default, so that the host cannot forget one.
template <Access kAccess>
struct Buffer {
  constexpr Buffer(uint32_t buffer) : id(buffer) {}

  uint32_t id;
  Access access = kAccess;
};

using In = Buffer<Access::Read>;
using Out = Buffer<Access::Write>;
using InOut = Buffer<Access::ReadWrite>;

}  // namespace ridge::gpu::params
