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

// Calls fill(patch, row) for each patch in order.
template <class Fill>
void write_rows(const PatchGrid& grid, Slice input, const PatchSink& sink, Fill fill) {
  constexpr size_t kBandValues = 1 << 19;
  const size_t band_rows = std::clamp<size_t>(kBandValues / input.width, 1, grid.count());
  std::vector<float> band(band_rows * input.width);
  for (uint32_t first = 0; first < grid.count(); first += band_rows) {
    const size_t rows = std::min(band_rows, grid.count() - first);
    for (size_t row = 0; row < rows; ++row) fill(first + row, std::span(band).subspan(row * input.width, input.width));
    sink(input, first, std::span(band).first(rows * input.width));
  }
}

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

void write_resampled_positions(const PatchInputs& inputs, const PatchGrid& grid, const PatchSink& sink) {
  const Matrix& table = inputs.table;
  const auto side = static_cast<uint32_t>(std::sqrt(table.rows));
  const std::vector<float> square = decoded_rows(table, 0, 1, table.rows);
  // The table at the height of each row of one token.
  std::vector<std::vector<float>> lines(grid.merge, std::vector<float>(size_t{side} * table.columns));
  write_rows(grid, inputs.positions, sink, [&](uint32_t patch, std::span<float> values) {
    const uint32_t row = grid.row_of(patch);
    const uint32_t column = grid.column_of(patch);
    std::vector<float>& line = lines[row % grid.merge];
    if (column == 0) Between(row, grid.rows, side).mix(square.data(), line);
    Between(column, grid.columns, side).mix(line.data(), values);
  });
}

void write_summed_positions(const PatchInputs& inputs, const PatchGrid& grid, const PatchSink& sink) {
  const Matrix& table = inputs.table;
  const bool paired = inputs.lookup == PatchInputs::Positions::PairedAxes;
  const size_t width = table.columns;
  const uint32_t step = paired ? 2 : 1;
  const std::vector<float> across = decoded_rows(table, 0, step, grid.columns);
  const std::vector<float> down = decoded_rows(table, paired ? 1 : table.rows / 2, step, grid.rows);
  write_rows(grid, inputs.positions, sink, [&](uint32_t patch, std::span<float> values) {
    const float* column = &across[grid.column_of(patch) * width];
    std::transform(column, column + width, &down[grid.row_of(patch) * width], values.begin(), std::plus());
  });
}

void write_turns(const PatchInputs& inputs, const PatchGrid& grid, const PatchSink& sink) {
  std::vector<float> by_place;
  for (uint32_t place = 0; place < std::max(grid.columns, grid.rows); ++place) {
    for (const float frequency : inputs.frequencies) {
      const float angle = static_cast<float>(place) * frequency;
      by_place.insert(by_place.end(), {std::cos(angle), std::sin(angle)});
    }
  }
  const size_t half = 2 * inputs.frequencies.size();
  write_rows(grid, inputs.turns, sink, [&](uint32_t patch, std::span<float> turns) {
    std::copy_n(&by_place[grid.column_of(patch) * half], half, &turns[inputs.column_first ? 0 : half]);
    std::copy_n(&by_place[grid.row_of(patch) * half], half, &turns[inputs.column_first ? half : 0]);
  });
}

}  // namespace

void write_pixels(const Tower& tower, const Picture& tile, const PatchSink& sink) {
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
  write_rows(grid, inputs.pixels, sink, [&](uint32_t patch, std::span<float> values) {
    float* pixel = values.data();
    for (uint32_t y = 0; y < side; ++y) {
      const uint8_t* bytes = tile.pixel(grid.column_of(patch) * side, grid.row_of(patch) * side + y);
      for (uint32_t x = 0; x < side; ++x, pixel += pixel_step) {
        for (size_t channel = 0; channel < kChannels; ++channel)
          pixel[channel * channel_step] = levels[channel][*bytes++];
      }
    }
  });
}

void write_places(const Tower& tower, PictureSize tile, const PatchSink& sink) {
  const PatchInputs& inputs = tower.inputs;
  const PatchGrid grid(tower.geometry, tile);
  if (inputs.lookup == PatchInputs::Positions::Grid) {
    write_resampled_positions(inputs, grid, sink);
  } else {
    write_summed_positions(inputs, grid, sink);
  }
  if (inputs.turns.width != 0) write_turns(inputs, grid, sink);
}

}  // namespace ridge
