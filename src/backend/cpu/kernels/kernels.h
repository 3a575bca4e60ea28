#pragma once

// All kernels, for the instruction set that the including source names. Only the code between HWY_BEFORE_NAMESPACE and
// HWY_AFTER_NAMESPACE is compiled for that set, so the inline functions that sources share run on any processor.

#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/delta_rule.h"
#include "backend/cpu/kernels/encoder.h"
#include "backend/cpu/kernels/operands.h"
#include "backend/cpu/kernels/pick.h"
#include "backend/cpu/kernels/planar_product.h"
#include "backend/cpu/kernels/product.h"

namespace ridge::cpu::HWY_NAMESPACE {

consteval InstructionSet instruction_set(std::string_view name) {
  return {name,         prepare_operands, multiply_tile,   multiply_planar_tile, store_tile,
          append_token, attend_pages,     store_attention, run_delta_heads,      layer_norm_row,
          activate_row, attend_tile,      cap_logits,      scan_logits};
}

}  // namespace ridge::cpu::HWY_NAMESPACE
