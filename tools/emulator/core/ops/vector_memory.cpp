// Loads, stores and atomics in the GPU's memory: through a buffer's descriptor, by address, or in a lane's scratch.

#include <algorithm>
#include <cstring>

#include "core/address_space.h"
#include "core/checks/recent_writes.h"
#include "core/checks/store_journal.h"
#include "core/counts.h"
#include "core/faults.h"
#include "core/opcodes.h"
#include "core/transfer.h"
#include "core/wide_access.h"

namespace emulator {
namespace {

using Kind = Instruction::Transfer::Kind;

// Not a power of two, which would put every lane's words into the same set of the host's cache.
constexpr uint32_t kScratchBytesOfLane = 16384 + 64;

void check_loads(const RecentWrites& writes, const Access& access, unsigned bytes) {
  uint64_t lowest = UINT64_MAX;
  uint64_t highest = 0;
  for_each_lane(access.lanes, [&](unsigned lane) {
    lowest = std::min(lowest, access.addresses[lane]);
    highest = std::max(highest, access.addresses[lane]);
  });
  if (access.lanes == 0 || !writes.touches(lowest, highest + bytes - lowest)) return;
  for_each_lane(access.lanes, [&](unsigned lane) { writes.check_load(access.addresses[lane], bytes); });
}

// Counts an access, and checks it for hazards. Atomics of two dispatches may rightly meet, so they count as stores.
void observe(Wave& wave, Kind kind, const Access& access, unsigned bytes) {
  if (wave.traffic != nullptr) wave.traffic->bytes += std::popcount(access.lanes) * bytes;
  RecentWrites* writes = wave.recent_writes;
  if (writes == nullptr) return;
  if (kind != Kind::Load) {
    for_each_lane(access.lanes, [&](unsigned lane) {
      writes->note_store(access.addresses[lane], bytes);
      wave.journal->note(access.pointer(lane), bytes);
    });
  } else if (writes->has_earlier_dispatch()) {
    check_loads(*writes, access, bytes);
  }
}

// `BaseSource` is the operand with the scalar offset.
template <unsigned BaseSource>
void access_scratch(Wave& wave, const Instruction& instruction) {
  wave.scratch.resize(2 * kLanes * kScratchBytesOfLane);
  const uint32_t base = wave.scalar(instruction.sources[BaseSource]) + instruction.immediate;
  const uint32_t last = kScratchBytesOfLane - instruction.transfer.bytes;
  for (unsigned half = 0; half < wave.halves; ++half) {
    Row room;
    const Row& offsets = read(wave, instruction, kAddressSource, half, room);
    const auto start = reinterpret_cast<uint64_t>(&wave.scratch[half * kLanes * kScratchBytesOfLane]);
    Access access;
    access.lanes = wave.exec(half);
    if ((access.lanes & lanes_where([&](unsigned lane) { return base + offsets[lane] > last; })) != 0)
      stop("a lane's scratch memory ends at 16 KiB here");
    for (unsigned lane = 0; lane < kLanes; ++lane)
      access.addresses[lane] = start + lane * kScratchBytesOfLane + (base + offsets[lane]);
    transfer(wave, instruction, half, access, instruction.transfer.bytes);
  }
}

void access_buffer(Wave& wave, const Instruction& instruction) {
  const Operand& descriptor = instruction.sources[kBaseSource];
  // A buffer that is indexed by lane is how LLVM reaches scratch memory on RDNA2.
  if (bit_field(wave.scalars[descriptor.index + 3], 23, 1) != 0) return access_scratch<kExtraSource>(wave, instruction);
  // With no index, the stride plays no part. A shader's own constants have an address's sign bits in its place.
  const BufferDescriptor buffer(wave, descriptor);
  const uint32_t scalar_offset = wave.scalar(instruction.sources[kExtraSource]);
  const auto start = reinterpret_cast<uint64_t>(at_address(buffer.address)) + scalar_offset;
  const unsigned bytes = instruction.transfer.bytes;
  for (unsigned half = 0; half < wave.halves; ++half) {
    Row room;
    Row offsets = read(wave, instruction, kAddressSource, half, room);
    for (uint32_t& offset : offsets) offset += instruction.immediate;
    // The active lanes whose first `size` bytes lie inside the buffer.
    const auto lanes_with_room = [&](unsigned size) {
      const int64_t last = buffer.bytes - scalar_offset - size;
      if (last < 0) return 0U;
      return wave.exec(half) & lanes_where([&](unsigned lane) { return offsets[lane] <= static_cast<uint32_t>(last); });
    };
    // Each word is inside or outside on its own.
    const bool straddles = bytes > 4 && lanes_with_room(4) != lanes_with_room(bytes);
    const unsigned step = straddles ? 4 : bytes;
    for (unsigned done = 0; done < bytes; done += step) {
      Access access;
      access.lanes = lanes_with_room(done + step);
      for (unsigned lane = 0; lane < kLanes; ++lane) access.addresses[lane] = start + offsets[lane] + done;
      observe(wave, instruction.transfer.kind, access, step);
      transfer(wave, instruction, half, access, step, done / 4);
    }
  }
}

Access global_access(Wave& wave, const Instruction& instruction, unsigned half) {
  const auto space = reinterpret_cast<uint64_t>(address_space());
  const uint64_t base = wave.scalar_pair(instruction.sources[kBaseSource]) + instruction.immediate;
  Access access{read_wide(wave, instruction, kAddressSource, half), wave.exec(half)};
  for (uint64_t& address : access.addresses) address = space + ((base + address) & kAddressMask);
  return access;
}

void access_global(Wave& wave, const Instruction& instruction) {
  for (unsigned half = 0; half < wave.halves; ++half) {
    const Access access = global_access(wave, instruction, half);
    observe(wave, instruction.transfer.kind, access, instruction.transfer.bytes);
    transfer(wave, instruction, half, access, instruction.transfer.bytes);
  }
}

// Each 8 lanes load an 8 by 8 block of elements, and get its transpose. The first 32 lanes give the addresses, and
// in a wave of 64 the second half gets the last four rows.
template <class Element>
void load_transposed(Wave& wave, const Instruction& instruction) {
  constexpr unsigned kSide = 8;
  const Access access = global_access(wave, instruction, 0);
  observe(wave, Kind::Load, access, kSide * sizeof(Element));
  std::array<std::array<Element, kSide>, kLanes> rows{};
  for_each_lane(access.lanes,
                [&](unsigned lane) { std::memcpy(&rows[lane], access.pointer(lane), sizeof rows[lane]); });
  for (unsigned lane = 0; lane < wave.size(); ++lane) {
    std::array<Element, kSide> column{};
    for (unsigned i = 0; i < kSide / wave.halves; ++i)
      column[i] = rows[(lane & 24) + lane / kLanes * 4 + i][lane % kSide];
    const auto words = std::bit_cast<std::array<uint32_t, sizeof column / 4>>(column);
    for (unsigned word = 0; word < instruction.result.registers; ++word)
      wave.lane(instruction.result.index + word, lane) = words[word];
  }
}

bool returns_data(Kind kind, const Assembly& assembly) {
  if (kind != Kind::Atomic) return kind == Kind::Load;
  return assembly.has("glc") || assembly.modifier("th").value_or("").find("RETURN") != std::string_view::npos;
}

void finish(const TransferForm& form, const Assembly& assembly, Instruction& instruction) {
  if (returns_data(form.transfer.kind, assembly)) {
    instruction.result = assembly.result(0);
    instruction.counter = Counter::VectorMemory;
  }
  instruction.immediate = assembly.number("offset");
  apply_form(form, instruction);
}

// The operands are the data, the lanes' offsets, the descriptor and a scalar offset.
void build_buffer(const TransferForm& form, const Assembly& assembly, Instruction& instruction) {
  if (assembly.operand_count() != 4) assembly.refuse("way of addressing");
  instruction.run = access_buffer;
  if (form.transfer.kind != Kind::Load) instruction.sources[kDataSource] = assembly.source(0);
  if (assembly.has("offen")) instruction.sources[kAddressSource] = assembly.source(1);
  instruction.sources[kBaseSource] = assembly.source(2);
  instruction.sources[kExtraSource] = assembly.source(3);
  finish(form, assembly, instruction);
}

// The operands are any result, the lanes' addresses, any data and a scalar base.
void build_flat(Handler run, const TransferForm& form, const Assembly& assembly, Instruction& instruction) {
  instruction.run = run;
  size_t position = returns_data(form.transfer.kind, assembly) ? 1 : 0;
  Operand& address = instruction.sources[kAddressSource] = assembly.source(position++);
  if (address.registers == 2) address.type = Type::B64;
  if (form.transfer.kind != Kind::Load) instruction.sources[kDataSource] = assembly.source(position++);
  if (!assembly.name().starts_with("flat_")) instruction.sources[kBaseSource] = assembly.source(position++);
  if (position != assembly.operand_count()) assembly.refuse("way of addressing");
  finish(form, assembly, instruction);
}

Opcodes::Builder flat(Handler run, const TransferForm& form) {
  return [run, &form](const Assembly& assembly, Instruction& instruction) {
    build_flat(run, form, assembly, instruction);
  };
}

}  // namespace

void define_vector_memory(Opcodes& opcodes) {
  for (const TransferForm& form : transfer_forms()) {
    for (const std::string& name : form.memory_names) {
      opcodes.define({"buffer_" + name}, [&form](const Assembly& assembly, Instruction& instruction) {
        build_buffer(form, assembly, instruction);
      });
      // A flat address could also be in shared or scratch memory, but the operands that make one are refused.
      opcodes.define({"global_" + name, "flat_" + name}, flat(access_global, form));
      opcodes.define({"scratch_" + name}, flat(access_scratch<kBaseSource>, form));
    }
  }
  static const TransferForm any_load;
  opcodes.define({"global_load_tr_b64"}, flat(load_transposed<uint8_t>, any_load));
  opcodes.define({"global_load_tr_b128"}, flat(load_transposed<uint16_t>, any_load));
}

}  // namespace emulator
