#pragma once

// Lays matrices out in buffers, as few as the kernels can read them from.

#include <map>
#include <span>
#include <vector>

#include "backend/gpu/kernels/common/shader_type.h"
#include "backend/gpu/resources.h"
#include "format/tile_layout.h"

namespace ridge::gpu {

// The tiles that one dispatch can reach: a buffer with up to four segments, each of one weight type. So a layer's
// query, key and value take one dispatch whatever their types, and a matrix above the buffer limit takes several. So
// do matrices that want different inputs, or whose types' tables would together crowd shared memory.
struct Bank {
  struct Segment {
    WeightType type;
    uint32_t first_tile;
    uint64_t offset;
  };

  BufferId buffer = 0;
  uint32_t columns = 0;
  uint32_t tiles = 0;
  uint32_t tiles_before = 0;  // in earlier banks
  std::vector<Segment> segments;
  Matrix first_matrix;  // all take the same inputs

  params::BankConstants constants() const;
  params::Bank arguments() const;
};

// The buffer from which kernels load the tables of the IQ types. They compute MXFP4's levels.
BufferId add_code_tables(Resources& resources);

// The shared memory that the tables of these types take, and the most that those of one bank can.
uint32_t table_bytes(std::vector<WeightType> types);
inline constexpr uint32_t kMostTableBytes = 12 << 10;

class BankStore {
 public:
  BankStore(Resources& resources, uint64_t buffer_bytes) : resources_(resources), buffer_bytes_(buffer_bytes) {}

  // The matrices one after another, each starting a tile. A matrix that stands alone is stored once, however often it
  // is asked for, because embeddings may be tied to the head.
  std::vector<Bank> stacked(std::span<const Matrix> matrices);

  // Two matrices of one type and shape that take the same inputs; each tile has 16 rows of the first, then the same 16
  // of the second.
  std::vector<Bank> interleaved(const Matrix& first, const Matrix& second);

 private:
  // Each group's matrices share its tiles equally.
  std::vector<Bank> lay_out(std::span<const std::vector<Matrix>> groups);

  Resources& resources_;
  uint64_t buffer_bytes_;
  std::map<std::pair<const void*, size_t>, std::vector<Bank>> lone_matrices_;
};

}  // namespace ridge::gpu
