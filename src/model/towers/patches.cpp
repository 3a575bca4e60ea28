#include "model/towers/patches.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <span>

#include "format/codecs.h"

namespace ridge {
namespace {

// A tile's patches, in the order of the plan's rows.
struct PatchGrid {
  PatchGrid(const ImageGeometry& geometry, PictureSize tile)
      : columns(tile.width / geometry.patch), rows(tile.height / geometry.patch), merge(geometry.merge) {}

  size_t count() const { return size_t{columns} * rows; }
  uint32_t column_of(uint32_t patch) const {
    return patch % (columns * merge) / (merge * merge) * merge + patch % merge;
  }
  uint32_t row_of(uint32_t patch) const { return patch / (columns * merge) * merge + patch / merge % merge; }

  uint32_t columns;
  uint32_t rows;
  uint32_t merge;
};

// The rows first, first + step, and so on.
std::vector<float> decoded_rows(const Matrix& table, uint32_t first, uint32_t step, uint32_t count) {
  std::vector<float> values(size_t{count} * table.columns);
  for (uint32_t i = 0; i < count; ++i)
    decode_row(table, first + i * step, std::span(values).subspan(size_t{i} * table.columns, table.columns));
  return values;
}

// A point between two neighbouring entries of a table.
struct Between {
  Between(uint32_t index, uint32_t count, uint32_t entries) {
    const double place = count > 1 ? static_cast<double>(index) * (entries - 1) / (count - 1) : 0;
    low = static_cast<size_t>(place);
    high = std::min<size_t>(low + 1, entries - 1);
    share = static_cast<float>(place - static_cast<double>(low));
  }

  void mix(const float* entries, std::span<float> result) const {
    const float* first = entries + low * result.size();
    const float* second = entries + high * result.size();
    for (size_t i = 0; i < result.size(); ++i) result[i] = first[i] + share * (second[i] - first[i]);
  }

  size_t low;
  size_t high;
  float share;  // of the higher
};

std::vector<float> resampled_positions(const Matrix& table, const PatchGrid& grid) {
  const auto side = static_cast<uint32_t>(std::sqrt(table.rows));
  const size_t width = table.columns;
  const std::vector<float> square = decoded_rows(table, 0, 1, table.rows);
  // The table at the height of each row of one token.
  std::vector<std::vector<float>> lines(grid.merge, std::vector<float>(side * width));
  std::vector<float> values(grid.count() * width);
  for (uint32_t patch = 0; patch < grid.count(); ++patch) {
    const uint32_t row = grid.row_of(patch);
    const uint32_t column = grid.column_of(patch);
    std::vector<float>& line = lines[row % grid.merge];
    if (column == 0) Between(row, grid.rows, side).mix(square.data(), line);
    Between(column, grid.columns, side).mix(line.data(), std::span(values).subspan(patch * width, width));
  }
  return values;
}

std::vector<float> summed_positions(const Matrix& table, bool paired, const PatchGrid& grid) {
  const size_t width = table.columns;
  const uint32_t step = paired ? 2 : 1;
  const std::vector<float> across = decoded_rows(table, 0, step, grid.columns);
  const std::vector<float> down = decoded_rows(table, paired ? 1 : table.rows / 2, step, grid.rows);
  std::vector<float> values(grid.count() * width);
  for (uint32_t patch = 0; patch < grid.count(); ++patch) {
    const float* column = &across[grid.column_of(patch) * width];
    std::transform(column, column + width, &down[grid.row_of(patch) * width], &values[patch * width], std::plus());
  }
  return values;
}

std::vector<float> turns_of(const PatchInputs& inputs, const PatchGrid& grid) {
  if (inputs.turns.width == 0) return {};
  std::vector<float> by_place;
  for (uint32_t place = 0; place < std::max(grid.columns, grid.rows); ++place) {
    for (const float frequency : inputs.frequencies) {
      const float angle = static_cast<float>(place) * frequency;
      by_place.insert(by_place.end(), {std::cos(angle), std::sin(angle)});
    }
  }
  const size_t half = 2 * inputs.frequencies.size();
  std::vector<float> values(grid.count() * inputs.turns.width);
  for (uint32_t patch = 0; patch < grid.count(); ++patch) {
    float* turns = &values[size_t{patch} * inputs.turns.width];
    std::copy_n(&by_place[grid.column_of(patch) * half], half, inputs.column_first ? turns : turns + half);
    std::copy_n(&by_place[grid.row_of(patch) * half], half, inputs.column_first ? turns + half : turns);
  }
  return values;
}

}  // namespace

std::vector<float> patch_pixels(const Tower& tower, const Picture& tile) {
  constexpr size_t kChannels = Picture::kChannels;
  const PatchInputs& inputs = tower.inputs;
  std::array<std::array<float, 256>, kChannels> levels{};
  for (size_t channel = 0; channel < kChannels; ++channel) {
    for (size_t byte = 0; byte < levels[channel].size(); ++byte)
      levels[channel][byte] = (static_cast<float>(byte) / 255 - inputs.mean[channel]) / inputs.deviation[channel];
  }

  const PatchGrid grid(tower.geometry, tile.size);
  const uint32_t side = tower.geometry.patch;
  const size_t pixel_step = inputs.channels_last ? kChannels : 1;
  const size_t channel_step = inputs.channels_last ? 1 : size_t{side} * side;
  std::vector<float> values(grid.count() * inputs.pixels.width);
  for (uint32_t patch = 0; patch < grid.count(); ++patch) {
    float* pixel = &values[size_t{patch} * inputs.pixels.width];
    for (uint32_t y = 0; y < side; ++y) {
      const uint8_t* bytes = tile.pixel(grid.column_of(patch) * side, grid.row_of(patch) * side + y);
      for (uint32_t x = 0; x < side; ++x, pixel += pixel_step) {
        for (size_t channel = 0; channel < kChannels; ++channel)
          pixel[channel * channel_step] = levels[channel][*bytes++];
      }
    }
  }
  return values;
}

PatchPlaces patch_places(const Tower& tower, PictureSize tile) {
  using enum PatchInputs::Positions;
  const PatchInputs& inputs = tower.inputs;
  const PatchGrid grid(tower.geometry, tile);
  return {.positions = inputs.lookup == Grid ? resampled_positions(inputs.table, grid)
                                             : summed_positions(inputs.table, inputs.lookup == PairedAxes, grid),
          .turns = turns_of(inputs, grid)};
}

}  // namespace ridge
