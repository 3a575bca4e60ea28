// Loads, stores and atomics in a workgroup's shared memory, and the cycles that its banks take for them.

#include "core/checks/shared_memory.h"

#include <algorithm>

#include "core/counts.h"
#include "core/opcodes.h"
#include "core/transfer.h"

namespace emulator {
namespace {

using Kind = Instruction::Transfer::Kind;

// An assumed model: 32 banks of 4 bytes serve consecutive lanes that ask for up to 128 bytes together, and each
// further word that those want from one bank takes another cycle.
void count_cycles(const Row& offsets, uint32_t lanes, unsigned bytes, Counts& counts) {
  constexpr unsigned kBanks = 32;
  const unsigned words = std::max(bytes / 4, 1U);
  const unsigned together = kBanks / std::bit_ceil(words);
  for (unsigned first = 0; first < kLanes; first += together) {
    std::array<std::array<uint32_t, kLanes>, kBanks> wanted;
    std::array<unsigned, kBanks> depths{};
    for_each_lane(lanes & (kAllLanes >> (kLanes - together) << first), [&](unsigned lane) {
      for (uint32_t word = offsets[lane] / 4; word < offsets[lane] / 4 + words; ++word) {
        uint32_t* bank = wanted[word % kBanks].data();
        unsigned& depth = depths[word % kBanks];
        if (std::find(bank, bank + depth, word) == bank + depth) bank[depth++] = word;
      }
    });
    const unsigned cycles = std::ranges::max(depths);
    counts.shared_cycles += cycles;
    counts.conflict_cycles += std::max(cycles, 1U) - 1;
  }
}

void note_unwritten_read(Wave& wave) {
  if (wave.shared->unwritten_reader == nullptr) wave.shared->unwritten_reader = wave.current;
}

void check(Wave& wave, const Instruction& instruction, unsigned half, const Row& offsets, uint32_t lanes) {
  SharedMemory& memory = *wave.shared;
  const unsigned bytes = instruction.transfer.bytes;
  const Operand& data = instruction.sources[kDataSource];
  bool unwritten = false;
  switch (instruction.transfer.kind) {
    case Kind::Load:
      unwritten = memory.note_load(offsets, lanes, bytes);
      break;
    case Kind::Store:
      for (unsigned word = 0; word < data.registers; ++word)
        memory.note_store(offsets, lanes, 4 * word, std::min(bytes, 4U), wave.row(data.index + word, half), data.shift);
      break;
    case Kind::Atomic:
      for_each_lane(lanes, [&](unsigned lane) { unwritten |= memory.note_atomic(offsets[lane]); });
  }
  if (unwritten) note_unwritten_read(wave);
}

void access_shared(Wave& wave, const Instruction& instruction) {
  SharedMemory& memory = *wave.shared;
  const unsigned bytes = instruction.transfer.bytes;
  const auto start = reinterpret_cast<uint64_t>(memory.data());
  const uint32_t end = memory.size() < bytes ? 0 : memory.size() - bytes + 1;
  for (unsigned half = 0; half < wave.halves; ++half) {
    Row offsets = wave.row(instruction.sources[kAddressSource].index, half);
    for (uint32_t& offset : offsets) offset += instruction.immediate;
    Access access;
    // As in hardware, a lane beyond the end loads 0 and stores nothing.
    access.lanes = wave.exec(half) & lanes_where([&](unsigned lane) { return offsets[lane] < end; });
    for (unsigned lane = 0; lane < kLanes; ++lane) access.addresses[lane] = start + offsets[lane];
    if (memory.is_checked()) check(wave, instruction, half, offsets, access.lanes);
    if (wave.traffic != nullptr) count_cycles(offsets, wave.exec(half), bytes, *wave.traffic);
    transfer(wave, instruction, half, access, bytes);
  }
}

// Adds the number of active lanes to a counter, or takes it off, and gives every lane the old count.
template <int Sign>
void count_lanes(Wave& wave, const Instruction& instruction) {
  SharedMemory& memory = *wave.shared;
  const uint32_t offset = instruction.immediate;
  Row old{};
  if (wave.exec() != 0 && offset + sizeof(uint32_t) <= memory.size()) {
    if (memory.is_checked() && memory.note_atomic(offset)) note_unwritten_read(wave);
    if (wave.traffic != nullptr) ++wave.traffic->shared_cycles;
    auto& counter = *reinterpret_cast<uint32_t*>(memory.data() + offset);
    old.fill(counter);
    counter += Sign * std::popcount(wave.exec());
  }
  for (unsigned half = 0; half < wave.halves; ++half)
    copy_lanes(old, wave.exec(half), wave.row(instruction.result.index, half));
}

template <int Sign>
void build_lane_count(const Assembly& assembly, Instruction& instruction) {
  instruction.run = count_lanes<Sign>;
  instruction.counter = Counter::SharedMemory;
  instruction.immediate = assembly.number("offset");
  instruction.result = assembly.result(0);
}

// The operands are any result, the lanes' offsets, and any data.
void build(const TransferForm& form, const Assembly& assembly, Instruction& instruction) {
  instruction.run = access_shared;
  instruction.counter = Counter::SharedMemory;
  instruction.immediate = assembly.number("offset");
  size_t position = 0;
  if (form.transfer.kind == Kind::Load || assembly.name().find("_rtn_") != std::string::npos)
    instruction.result = assembly.result(position++);
  for (const unsigned source : {kAddressSource, kDataSource, kExtraSource}) {
    if (position < assembly.operand_count()) instruction.sources[source] = assembly.source(position++);
  }
  apply_form(form, instruction);
}

// Two accesses from one register of offsets, each with a constant of its own in units of `stride` bytes.
Opcodes::Builder two_accesses(Kind kind, uint8_t bytes, unsigned stride) {
  return [=](const Assembly& assembly, Instruction& instruction) {
    std::array<Instruction, 2> parts;
    for (unsigned i = 0; i < 2; ++i) {
      Instruction& part = parts[i];
      build({.transfer = {kind, bytes}}, assembly, part);
      part.immediate = assembly.number(i == 0 ? "offset0" : "offset1") * stride;
      if (kind == Kind::Store && i == 1) part.sources[kDataSource] = part.sources[kExtraSource];
      if (kind == Kind::Load) {
        part.result.registers = bytes / 4;
        part.result.index += i * bytes / 4;
      }
    }
    // A load that overwrites the offsets must come last.
    const unsigned distance = parts[0].sources[kAddressSource].index - parts[0].result.index;
    if (kind == Kind::Load && distance < bytes / 4U) std::swap(parts[0], parts[1]);
    instruction = std::move(parts[0]);
    instruction.partner = std::make_unique<Instruction>(std::move(parts[1]));
  };
}

}  // namespace

void define_shared_memory(Opcodes& opcodes) {
  for (const TransferForm& form : transfer_forms()) {
    for (const std::string& name : form.shared_names) {
      opcodes.define({"ds_" + name}, [&form](const Assembly& assembly, Instruction& instruction) {
        build(form, assembly, instruction);
      });
    }
  }
  opcodes.define({"ds_append"}, build_lane_count<1>);
  opcodes.define({"ds_consume"}, build_lane_count<-1>);
  for (const uint8_t bytes : {4, 8}) {
    const std::string type = "_b" + std::to_string(8 * bytes);
    opcodes.define({"ds_load_2addr" + type, "ds_read2" + type}, two_accesses(Kind::Load, bytes, bytes));
    opcodes.define({"ds_store_2addr" + type, "ds_write2" + type}, two_accesses(Kind::Store, bytes, bytes));
    opcodes.define({"ds_load_2addr_stride64" + type, "ds_read2st64" + type},
                   two_accesses(Kind::Load, bytes, 64 * bytes));
    opcodes.define({"ds_store_2addr_stride64" + type, "ds_write2st64" + type},
                   two_accesses(Kind::Store, bytes, 64 * bytes));
  }
}

}  // namespace emulator
