#include "backend/gpu/kernels/common/banks.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "format/matrix_views.h"
#include "format/packing.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kMostSegments = 4;
constexpr uint32_t kMostTiles = 65535;  // the workgroups that every device can launch along one axis

Fill fill_tiles(const std::vector<Matrix>& group, uint32_t first_tile, uint32_t tiles, uint64_t offset) {
  return {offset, tiles, tile_bytes(group[0].type, group[0].columns),
          [=](uint32_t tile, std::byte* target) { pack_tile(group, first_tile + tile, target); }};
}

// Whether the matrix can follow those that the bank has.
bool admits(const Bank& bank, const Matrix& matrix) {
  if (bank.segments.empty()) return true;
  if (!take_same_inputs(bank.first_matrix, matrix)) return false;
  if (bank.segments.back().type == matrix.type) return true;
  std::vector types{matrix.type};
  for (const Bank::Segment& segment : bank.segments) types.push_back(segment.type);
  return types.size() <= kMostSegments && table_bytes(types) <= kMostTableBytes;
}

}  // namespace

BufferId add_code_tables(Resources& resources) {
  using enum WeightType;
  static constexpr std::array kTypes{IQ4_NL, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S, IQ1_S};
  constexpr uint64_t kPitch = 8192;
  const auto write = [](uint32_t index, std::byte* target) {
    const std::span<const uint32_t> table = code_table(kTypes[index]);
    std::memcpy(target, table.data(), table.size_bytes());
  };
  return resources.add({Content::Weights, kTypes.size() * kPitch, {{0, kTypes.size(), kPitch, write}}});
}

uint32_t table_bytes(std::vector<WeightType> types) {
  std::erase(types, WeightType::MXFP4);
  std::ranges::sort(types);
  uint32_t bytes = 0;
  // Rounding down drops the levels in a row, which shaders do without.
  for (size_t i = 0; i < types.size(); ++i) {
    if (i == 0 || types[i] != types[i - 1]) bytes += std::bit_floor(code_table(types[i]).size_bytes());
  }
  return bytes;
}

params::BankConstants Bank::constants() const {
  const auto type = [&](size_t i) { return i < segments.size() ? shader_type(segments[i].type) : params::kNoType; };
  return {.columns = columns, .type_0 = type(0), .type_1 = type(1), .type_2 = type(2), .type_3 = type(3)};
}

params::Bank Bank::arguments() const {
  params::Bank bank{.tiles = tiles, .tiles_before = tiles_before};
  for (size_t i = 0; i < segments.size(); ++i) {
    bank.first_tile[i] = segments[i].first_tile;
    bank.first_word[i] = segments[i].offset / 16;
  }
  return bank;
}

std::vector<Bank> BankStore::stacked(std::span<const Matrix> matrices) {
  std::vector<std::vector<Matrix>> groups;
  for (const Matrix& matrix : matrices) groups.push_back({matrix});
  if (matrices.size() != 1) return lay_out(groups);
  std::vector<Bank>& banks = lone_matrices_[{origin_of(matrices[0]), matrices[0].bytes()}];
  if (banks.empty()) banks = lay_out(groups);
  return banks;
}

std::vector<Bank> BankStore::interleaved(const Matrix& first, const Matrix& second) {
  const std::vector group{first, second};
  return lay_out({&group, 1});
}

std::vector<Bank> BankStore::lay_out(std::span<const std::vector<Matrix>> groups) {
  std::vector<Bank> banks;
  Bank bank{.columns = groups[0][0].columns};
  BufferRequest request{Content::Weights};
  const auto close_bank = [&] {
    bank.buffer = resources_.add(std::exchange(request, {Content::Weights}));
    banks.push_back(std::exchange(bank, {.columns = bank.columns, .tiles_before = bank.tiles_before + bank.tiles}));
  };

  for (const std::vector<Matrix>& group : groups) {
    const WeightType type = group[0].type;
    const uint64_t bytes = tile_bytes(type, bank.columns);
    const uint32_t tiles = ceil_div(group[0].rows, kTileRows / group.size());
    for (uint32_t done = 0; done < tiles;) {
      const bool new_segment = bank.segments.empty() || bank.segments.back().type != type;
      const auto taken =
          std::min<uint64_t>({tiles - done, kMostTiles - bank.tiles, (buffer_bytes_ - request.bytes) / bytes});
      if (taken == 0 || !admits(bank, group[0])) {
        close_bank();
        continue;
      }
      if (bank.segments.empty()) bank.first_matrix = group[0];
      if (new_segment) bank.segments.push_back({type, bank.tiles, request.bytes});
      request.fills.push_back(fill_tiles(group, done, taken, request.bytes));
      request.bytes += taken * bytes;
      bank.tiles += taken;
      done += taken;
    }
  }
  close_bank();
  return banks;
}

}  // namespace ridge::gpu
