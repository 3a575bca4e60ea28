#pragma once

// Decodes single rows of a bank into the weights that they stand for.

#include "backend/gpu/params/rows.h"
#include "backend/hip/kernels/common/bank.h"
#include "backend/hip/kernels/common/rotation.h"

namespace ridge::hip {

// The whole wave calls this, and neighbouring lanes with neighbouring blocks. Those past the row's end get the last.
DEVICE void read_plain_block(const params::TableConstants& table, const TileReader& reader, params::In input_scales,
                             uint row, uint block, Float4 (&values)[8]) {
  block = min(block, reader.blocks() - 1);
  reader.afresh().read_block(row, block, values);
  if (table.prerotated) {
    apply_signs(values, kSecondSigns, block % 8, false);
    hadamard(values, block % 8, 256, false);
    apply_signs(values, kFirstSigns, block % 8, false);
    UNROLL(i, 8) values[i] *= 1.0F / 16;
  }
  if (table.scaled)
    UNROLL(i, 8) values[i] /= constants_of<Float4>(input_scales)[min(block * 8 + i, table.bank.columns / 4 - 1)];
}

}  // namespace ridge::hip
