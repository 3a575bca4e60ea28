#pragma once

// How an expert lies in memory. The CPU multiplies and a GPU receives the same bytes, so RAM needs only one copy.

#include <cstddef>
#include <cstdint>

#include "graph/ops.h"

namespace ridge {

// Whether each tile has 16 rows of the gate matrix and then the same 16 of up, which needs them to be of one type.
bool interleaves_gate_and_up(const Mixture& op);

// The tiles (format/tile_layout.h) of gate, up and down, one after another.
class PackedExpert {
 public:
  struct Tiles {
    uint64_t first_byte = 0;
    uint64_t bytes = 0;  // of each
    uint32_t count = 0;

    uint64_t offset(uint32_t tile) const { return first_byte + tile * bytes; }
  };

  PackedExpert(const Mixture& op, uint32_t expert);

  bool interleaved() const { return up_.count == 0; }
  const Tiles& gate() const { return gate_; }
  const Tiles& up() const { return up_; }  // none if they are interleaved with the gate's
  const Tiles& down() const { return down_; }

  // A multiple of 64.
  uint64_t bytes() const { return down_.offset(down_.count); }

  // Threads may share the work by taking one of the parts each.
  void pack(std::byte* target, uint32_t part = 0, uint32_t parts = 1) const;

 private:
  const Expert* expert_;
  Tiles gate_;
  Tiles up_;
  Tiles down_;
};

}  // namespace ridge
