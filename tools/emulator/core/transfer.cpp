#include "core/transfer.h"

#include <cstring>

#include "core/arithmetic.h"
#include "core/vector_access.h"
#include "core/vector_form.h"

namespace emulator {
namespace {

using Kind = Instruction::Transfer::Kind;
using Word = uint32_t;

// Calls visit(lane) for each lane of the access. Most have all lanes, and for them the loop is unrolled.
template <class Visit>
void visit_lanes(const Access& access, Visit visit) {
  if (access.lanes != kAllLanes) return for_each_lane(access.lanes, visit);
#pragma GCC unroll 8
  for (unsigned lane = 0; lane < kLanes; ++lane) visit(lane);
}

template <unsigned Words>
void load_words(Wave& wave, const Instruction& instruction, unsigned half, const Access& access, unsigned first_word) {
  alignas(64) std::array<Word, kLanes * Words> data;
  if (access.lanes != kAllLanes) data.fill(0);
  visit_lanes(access, [&](unsigned lane) { std::memcpy(&data[lane * Words], access.pointer(lane), 4 * Words); });
  std::array<Row, Words> rows;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    for (unsigned word = 0; word < Words; ++word) rows[word][lane] = data[lane * Words + word];
  }
  for (unsigned word = 0; word < Words; ++word)
    copy_lanes(rows[word], wave.exec(half), wave.row(instruction.result.index + first_word + word, half));
}

template <class Small>
void load_small(Wave& wave, const Instruction& instruction, unsigned half, const Access& access) {
  Row row{};
  visit_lanes(access, [&](unsigned lane) {
    Small value = 0;
    std::memcpy(&value, access.pointer(lane), sizeof value);
    row[lane] = value;
  });
  if (instruction.transfer.has_sign) {
    for (Word& value : row) value = extract_bits<int32_t>(value, 0, 8 * sizeof(Small));
  }
  write(wave, instruction, half, row);
}

void load(Wave& wave, const Instruction& instruction, unsigned half, const Access& access, unsigned bytes,
          unsigned first_word) {
  switch (bytes) {
    case 1:
      return load_small<uint8_t>(wave, instruction, half, access);
    case 2:
      return load_small<uint16_t>(wave, instruction, half, access);
    case 4:
      return load_words<1>(wave, instruction, half, access, first_word);
    case 8:
      return load_words<2>(wave, instruction, half, access, first_word);
    case 12:
      return load_words<3>(wave, instruction, half, access, first_word);
    default:
      return load_words<4>(wave, instruction, half, access, first_word);
  }
}

template <class Unit>
void store_units(const Row& row, unsigned shift, const Access& access, unsigned offset) {
  visit_lanes(access, [&](unsigned lane) {
    const auto value = static_cast<Unit>(row[lane] >> shift);
    std::memcpy(access.pointer(lane) + offset, &value, sizeof value);
  });
}

void store(Wave& wave, const Instruction& instruction, unsigned half, const Access& access, unsigned bytes,
           unsigned first_word) {
  const Operand& data = instruction.sources[kDataSource];
  if (bytes == 1) store_units<uint8_t>(wave.row(data.index, half), data.shift, access, 0);
  if (bytes == 2) store_units<uint16_t>(wave.row(data.index, half), data.shift, access, 0);
  for (unsigned word = 0; word < bytes / 4; ++word)
    store_units<Word>(wave.row(data.index + first_word + word, half), 0, access, 4 * word);
}

void update(Wave& wave, const Instruction& instruction, unsigned half, const Access& access) {
  const Operand& data = instruction.sources[kDataSource];
  const Operand& extra = instruction.sources[kExtraSource];
  const Row& values = wave.row(data.index, half);
  const Row& compared =
      wave.row(extra.kind == Operand::Kind::Vector ? extra.index : data.index + data.registers - 1, half);
  Row old{};
  for_each_lane(access.lanes, [&](unsigned lane) {
    Word& word = *reinterpret_cast<Word*>(access.pointer(lane));
    old[lane] = word;
    word = instruction.transfer.update(word, values[lane], compared[lane]);
  });
  if (instruction.result.kind == Operand::Kind::Vector)
    copy_lanes(old, wave.exec(half), wave.row(instruction.result.index, half));
}

std::string joined(const std::string& a, const std::string& b, const std::string& c) { return a + "_" + b + "_" + c; }

void add_loads(std::vector<TransferForm>& forms) {
  struct Small {
    std::string type;
    std::string old_type;
    uint8_t bytes;
  };
  for (const auto& [type, old_type, bytes] :
       {Small{"u8", "ubyte", 1}, {"i8", "sbyte", 1}, {"u16", "ushort", 2}, {"i16", "sshort", 2}}) {
    const Instruction::Transfer transfer{Kind::Load, bytes, type[0] == 'i'};
    forms.push_back({{"load_" + type, "load_" + old_type}, {"load_" + type, "read_" + type}, transfer});
    if (type == "i16") continue;
    const std::string half_type = bytes == 2 ? "b16" : type;
    const std::string old_half_type = bytes == 2 ? "short" : old_type;
    for (const int half : {0, 1}) {
      const std::string d16 = half == 0 ? "d16" : "d16_hi";
      forms.push_back({{joined("load", d16, half_type), joined("load", old_half_type, d16)},
                       {joined("load", type, d16), joined("read", type, d16)},
                       transfer,
                       half});
    }
  }
}

void add_small_stores(std::vector<TransferForm>& forms, const std::string& type, const std::string& old_type,
                      uint8_t bytes) {
  forms.push_back({{"store_" + type, "store_" + old_type}, {"store_" + type, "write_" + type}, {Kind::Store, bytes}});
  forms.push_back({{"store_d16_hi_" + type, "store_" + old_type + "_d16_hi"},
                   {"store_" + type + "_d16_hi", "write_" + type + "_d16_hi"},
                   {Kind::Store, bytes},
                   1});
}

void add_whole_words(std::vector<TransferForm>& forms) {
  for (const uint8_t bytes : {4, 8, 12, 16}) {
    const std::string type = "b" + std::to_string(8 * bytes);
    const std::string old_type = bytes == 4 ? "dword" : "dwordx" + std::to_string(bytes / 4);
    forms.push_back({{"load_" + type, "load_" + old_type}, {"load_" + type, "read_" + type}, {Kind::Load, bytes}});
    forms.push_back({{"store_" + type, "store_" + old_type}, {"store_" + type, "write_" + type}, {Kind::Store, bytes}});
  }
}

void add_atomics(std::vector<TransferForm>& forms) {
  using Update = decltype(Instruction::Transfer::update);
  const auto add = [&](const std::string& verb, const std::string& type, const std::string& old_name, Update change) {
    forms.push_back({{"atomic_" + verb + "_" + type, "atomic_" + old_name},
                     {verb + "_" + type, verb + "_rtn_" + type},
                     {Kind::Atomic, 4, false, change}});
  };
  add("add", "u32", "add", [](Word old, Word a, Word) { return old + a; });
  add("sub", "u32", "sub", [](Word old, Word a, Word) { return old - a; });
  add("and", "b32", "and", [](Word old, Word a, Word) { return old & a; });
  add("or", "b32", "or", [](Word old, Word a, Word) { return old | a; });
  add("xor", "b32", "xor", [](Word old, Word a, Word) { return old ^ a; });
  add("min", "u32", "umin", [](Word old, Word a, Word) { return std::min(old, a); });
  add("max", "u32", "umax", [](Word old, Word a, Word) { return std::max(old, a); });
  add("min", "i32", "smin", [](Word old, Word a, Word) -> Word { return std::min<int32_t>(old, a); });
  add("max", "i32", "smax", [](Word old, Word a, Word) -> Word { return std::max<int32_t>(old, a); });
  add("inc", "u32", "inc", [](Word old, Word a, Word) { return old >= a ? 0 : old + 1; });
  add("dec", "u32", "dec", [](Word old, Word a, Word) { return old == 0 || old > a ? a : old - 1; });
  add("add", "f32", "add_f32",
      [](Word old, Word a, Word) { return to_bits(from_bits<float>(old) + from_bits<float>(a)); });
  forms.push_back({{"atomic_swap_b32", "atomic_swap"},
                   {"storexchg_rtn_b32", "wrxchg_rtn_b32"},
                   {Kind::Atomic, 4, false, [](Word, Word a, Word) { return a; }}});
  forms.push_back(
      {{"atomic_cmpswap_b32", "atomic_cmpswap"},
       {"cmpstore_b32", "cmpstore_rtn_b32"},
       {Kind::Atomic, 4, false, [](Word old, Word a, Word compared) { return old == compared ? a : old; }}});
  // RDNA2 has this one's operands the other way round.
  forms.push_back({{}, {"cmpst_b32", "cmpst_rtn_b32"}, {Kind::Atomic, 4, false, [](Word old, Word compared, Word a) {
                                                          return old == compared ? a : old;
                                                        }}});
}

}  // namespace

void transfer(Wave& wave, const Instruction& instruction, unsigned half, const Access& access, unsigned bytes,
              unsigned first_word) {
  switch (instruction.transfer.kind) {
    case Kind::Load:
      return load(wave, instruction, half, access, bytes, first_word);
    case Kind::Store:
      return store(wave, instruction, half, access, bytes, first_word);
    case Kind::Atomic:
      return update(wave, instruction, half, access);
  }
}

const std::vector<TransferForm>& transfer_forms() {
  static const std::vector<TransferForm> all = [] {
    std::vector<TransferForm> forms;
    add_loads(forms);
    add_small_stores(forms, "b8", "byte", 1);
    add_small_stores(forms, "b16", "short", 2);
    add_whole_words(forms);
    add_atomics(forms);
    return forms;
  }();
  return all;
}

void apply_form(const TransferForm& form, Instruction& instruction) {
  instruction.transfer = form.transfer;
  if (form.half >= 0) {
    Operand& data = form.transfer.kind == Kind::Load ? instruction.result : instruction.sources[kDataSource];
    data.width = 16;
    data.shift = 16 * form.half;
  }
  note_modifiers(instruction);
}

}  // namespace emulator
