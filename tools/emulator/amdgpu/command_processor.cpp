#include "amdgpu/command_processor.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "core/address_space.h"
#include "core/assembly.h"
#include "core/faults.h"
#include "loader/kernel_names.h"

namespace emulator {
namespace {

using Words = std::span<const uint32_t>;

enum Opcode : uint32_t {
  kNop = 0x10,
  kSetBase = 0x11,
  kClearState = 0x12,
  kDispatchDirect = 0x15,
  kDispatchIndirect = 0x16,
  kContextControl = 0x28,
  kWriteData = 0x37,
  kWaitRegMem = 0x3C,
  kIndirectBuffer = 0x3F,
  kCopyData = 0x40,
  kPfpSyncMe = 0x42,
  kEventWrite = 0x46,
  kReleaseMem = 0x49,
  kDmaData = 0x50,
  kAcquireMem = 0x58,
  kLoadShRegIndex = 0x63,
  kSetConfigReg = 0x68,
  kSetContextReg = 0x69,
  kSetShReg = 0x76,
  kSetUconfigReg = 0x79,
  kSetUconfigRegIndex = 0x7A,
  kSetShRegIndex = 0x9B,
  kDispatchDirectInterleaved = 0xA7,
  kDispatchIndirectInterleaved = 0xA8,
  kSetContextRegPairs = 0xB8,
  kSetContextRegPairsPacked = 0xB9,
  kSetShRegPairs = 0xBA,
  kSetShRegPairsPacked = 0xBB,
  kSetShRegPairsPackedN = 0xBD,
  kSetUconfigRegPairs = 0xBE,
};

// Graphics state, and an ordering that holds here anyway.
constexpr Opcode kIgnored[] = {kNop,
                               kClearState,
                               kContextControl,
                               kPfpSyncMe,
                               kSetConfigReg,
                               kSetContextReg,
                               kSetUconfigReg,
                               kSetUconfigRegIndex,
                               kSetContextRegPairs,
                               kSetContextRegPairsPacked,
                               kSetUconfigRegPairs};

constexpr uint32_t kFirstShaderRegister = 0xB000;
constexpr uint32_t kComputeStart = 0xB810;
constexpr uint32_t kComputeThreads = 0xB81C;
constexpr uint32_t kComputeCodeLow = 0xB830;
constexpr uint32_t kComputeCodeHigh = 0xB834;
constexpr uint32_t kComputeResources1 = 0xB848;
constexpr uint32_t kComputeResources2 = 0xB84C;
constexpr uint32_t kComputeResources3 = 0xB8A0;
constexpr uint32_t kComputeUserData = 0xB900;
constexpr size_t kUserDataWords = 16;

// Bits of a dispatch's initiator.
constexpr uint32_t kHasPartialGroups = 1 << 1;
constexpr uint32_t kStartsAtZero = 1 << 2;
constexpr uint32_t kCountsThreads = 1 << 5;
constexpr uint32_t kWave32 = 1 << 15;

constexpr uint32_t kComputeIdleEvent = 7;  // CS_PARTIAL_FLUSH
constexpr uint32_t kOneWordNop = 0xFFFF1000;

uint64_t address_in(Words body, size_t first) { return body[first] | uint64_t{body[first + 1]} << 32; }

Words words_at(uint64_t address, size_t count) { return {at_address<const uint32_t>(address), count}; }

void write_data(Words body) {
  const bool to_memory = bit_field(body[0], 8, 4) != 0;
  if (to_memory) std::ranges::copy(body.subspan(3), at_address<uint32_t>(address_in(body, 1)));
}

// Writes a fence's value or a timestamp.
void release_memory(Words body) {
  enum Data : uint32_t { kNothing, kWord, kTwoWords, kClock };
  const uint32_t data = bit_field(body[1], 29, 3);
  if (data > kClock) stop("unknown data in RELEASE_MEM");
  const uint64_t value = data == kClock ? gpu_clock() : address_in(body, 4);
  if (data != kNothing) std::memcpy(at_address(address_in(body, 2)), &value, data == kWord ? 4 : 8);
}

void require_awaited_value(Words body) {
  const bool in_memory = bit_field(body[0], 4, 2) == 1;
  if (!in_memory) return;
  const uint32_t value = *at_address<uint32_t>(address_in(body, 1)) & body[4];
  const uint32_t wanted = body[3];
  const std::array holds{
      true, value<wanted, value <= wanted, value == wanted, value != wanted, value >= wanted, value> wanted};
  if (!holds.at(bit_field(body[0], 0, 3))) stop("the GPU waits for a value that nothing before it has written");
}

}  // namespace

uint64_t gpu_clock() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count() / 10;
}

void CommandProcessor::execute(uint64_t address, uint32_t words) {
  for (Words rest = words_at(address, words); !rest.empty();) {
    const uint32_t header = rest[0];
    if (header >> 30 != 3) stop("unknown packet " + hex(header));
    const Words body = rest.subspan(1, header == kOneWordNop ? 0 : bit_field(header, 16, 14) + 1);
    rest = rest.subspan(1 + body.size());
    if (const uint32_t opcode = bit_field(header, 8, 8); opcode != kIndirectBuffer) {
      execute_packet(opcode, body);
    } else if (const bool chained = bit_field(body[2], 20, 1) != 0; chained) {
      rest = words_at(address_in(body, 0), bit_field(body[2], 0, 20));
    } else {
      execute(address_in(body, 0), bit_field(body[2], 0, 20));
    }
  }
}

void CommandProcessor::execute_packet(uint32_t opcode, Words body) {
  switch (opcode) {
    case kDispatchDirect:
    case kDispatchDirectInterleaved:
      return dispatch(body, body[3]);
    case kSetBase:
      indirect_base_ = address_in(body, 1);
      return;
    case kDispatchIndirect:
    case kDispatchIndirectInterleaved:
      // A compute queue gives an address, and the graphics queue an offset.
      return dispatch(words_at(body.size() == 3 ? address_in(body, 0) : indirect_base_ + body[0], 3), body.back());
    case kDmaData:
      return copy_by_dma(body);
    case kWriteData:
      return write_data(body);
    case kCopyData:
      return copy_data(body);
    case kReleaseMem:
      return release_memory(body);
    case kEventWrite:
      if (bit_field(body[0], 0, 6) == kComputeIdleEvent) dispatcher_.barrier();
      return;
    case kWaitRegMem:
      require_awaited_value(body);
      return dispatcher_.barrier();
    case kAcquireMem:
      // From RDNA3 on, it can also wait for an earlier RELEASE_MEM.
      if (bit_field(body[5], 31, 1) != 0) dispatcher_.barrier();
      return;
    default:
      if (!set_registers(opcode, body) && std::ranges::find(kIgnored, opcode) == std::end(kIgnored))
        stop("unknown packet " + hex(opcode));
  }
}

bool CommandProcessor::set_registers(uint32_t opcode, Words body) {
  const auto set = [&](uint32_t index, Words values) {
    for (size_t i = 0; i < values.size(); ++i) shader_registers_.at(bit_field(index, 0, 16) + i) = values[i];
  };
  switch (opcode) {
    case kSetShReg:
    case kSetShRegIndex:
      set(body[0], body.subspan(1));
      return true;
    case kSetShRegPairs:
      for (size_t i = 0; i < body.size(); i += 2) set(body[i], body.subspan(i + 1, 1));
      return true;
    case kSetShRegPairsPacked:
    case kSetShRegPairsPackedN:
      for (size_t i = 1; i < body.size(); i += 3) {
        set(body[i], body.subspan(i + 1, 1));
        set(body[i] >> 16, body.subspan(i + 2, 1));
      }
      return true;
    case kLoadShRegIndex:
      set(body[2], words_at(address_in(body, 0) & ~uint64_t{3}, body[3]));
      return true;
    default:
      return false;
  }
}

void CommandProcessor::dispatch(Words groups, uint32_t initiator) {
  if (groups[0] == 0 && groups[2] == kNameMark) next_name_ = kernel_name(groups[1]);
  if (groups[0] == 0 || groups[1] == 0 || groups[2] == 0) return;
  const std::string name = std::exchange(next_name_, "");
  Launch launch{
      .name = name.empty() ? std::string_view("(driver)") : name,
      .code = uint64_t{shader_register(kComputeCodeLow)} << 8 | uint64_t{shader_register(kComputeCodeHigh)} << 40,
      .wave_size = (initiator & kWave32) != 0 ? 32U : 64U,
      .resources = {shader_register(kComputeResources1), shader_register(kComputeResources2),
                    shader_register(kComputeResources3)},
      .user_data = {&shader_register(kComputeUserData), kUserDataWords}};
  for (unsigned axis = 0; axis < 3; ++axis) {
    const uint32_t sizes = shader_register(kComputeThreads + 4 * axis);
    const uint32_t threads = launch.threads[axis] = bit_field(sizes, 0, 13);
    if ((initiator & kHasPartialGroups) != 0) launch.last_threads[axis] = sizes >> 16;
    if ((initiator & kStartsAtZero) == 0) launch.first_group[axis] = shader_register(kComputeStart + 4 * axis);
    launch.end_group[axis] = groups[axis];
    if ((initiator & kCountsThreads) != 0) {
      launch.last_threads[axis] = groups[axis] % threads;
      launch.end_group[axis] = (groups[axis] + threads - 1) / threads;
    }
  }
  dispatcher_.dispatch(launch);
}

void CommandProcessor::copy_by_dma(Words body) const {
  const uint32_t bytes = bit_field(body[5], 0, 26);
  const bool prefetches = bit_field(body[0], 20, 2) == 2;
  const bool fills = bit_field(body[0], 29, 2) == 2;
  if (prefetches || dispatcher_.skips_copy_of(bytes)) return;
  if (fills) {
    std::fill_n(at_address<uint32_t>(address_in(body, 3)), bytes / 4, body[1]);
  } else {
    std::memmove(at_address(address_in(body, 3)), at_address(address_in(body, 1)), bytes);
  }
}

void CommandProcessor::copy_data(Words body) {
  enum Source : uint32_t { kMemory = 1, kCache = 2, kImmediate = 5, kClock = 9 };
  const size_t bytes = bit_field(body[0], 16, 1) != 0 ? 8 : 4;
  const uint32_t source = bit_field(body[0], 0, 4);
  uint64_t value = source == kClock ? gpu_clock() : address_in(body, 1);
  if (source == kMemory || source == kCache) {
    std::memcpy(&value, at_address(value), bytes);
  } else if (source != kImmediate && source != kClock) {
    stop("unknown source in COPY_DATA");
  }
  if (const bool to_memory = bit_field(body[0], 8, 4) != 0; to_memory) {
    std::memcpy(at_address(address_in(body, 3)), &value, bytes);
  } else {
    shader_register(4 * body[3]) = value;
  }
}

uint32_t& CommandProcessor::shader_register(uint32_t address) {
  const uint32_t index = (address - kFirstShaderRegister) / 4;
  if (index >= shader_registers_.size()) stop("unknown register " + hex(address));
  return shader_registers_[index];
}

}  // namespace emulator
