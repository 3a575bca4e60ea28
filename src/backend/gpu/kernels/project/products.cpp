#include "backend/gpu/kernels/project/products.h"

#include "base/arithmetic.h"

namespace ridge::gpu {

params::EpilogueConstants epilogue_constants(Finish finish, Epilogue epilogue, bool biased) {
  const bool gates = finish == Finish::GateInterleaved || finish == Finish::GateStored;
  return {.finish = finish,
          .gelu = gates && epilogue == Epilogue::GeluGated,
          .clamped = gates && epilogue == Epilogue::ClampGated,
          .biased = biased};
}

params::InputConstants input_constants(bool normed, const Bank& bank) {
  return {.norm = normed,
          .weighted = normed || bank.first_matrix.input_scales != nullptr,
          .prerotated = info(bank.first_matrix.type).rotated};
}

uint64_t operand_bytes(uint64_t rows, uint32_t row_bytes) { return rows * round_up(row_bytes, 128); }

Dispatch quantise_rows(Arithmetic arithmetic, const Features& features, std::array<uint32_t, 3> groups,
                       const params::Quantise& kernel) {
  const std::string_view shader = arithmetic == Arithmetic::Float       ? "quantise_f16"
                                  : arithmetic == Arithmetic::Blockwise ? "quantise_q8"
                                  : arithmetic == Arithmetic::Nibbles   ? "quantise_int4"
                                                                        : "quantise_int8";
  const uint32_t lanes = ceil_div(kernel.constants.columns, kUnitColumns) * 8;
  const uint32_t threads = round_up(ceil_div(lanes, ceil_div(lanes, 512)), features.subgroup);
  return dispatch_of({.shader = shader, .threads = threads, .groups = groups}, kernel);
}

}  // namespace ridge::gpu
