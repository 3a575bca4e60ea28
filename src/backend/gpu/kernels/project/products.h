#pragma once

// What the products of projections and of experts have in common.

#include "backend/gpu/kernels/common/banks.h"
#include "backend/gpu/kernels/project/variants.h"

namespace ridge::gpu {

using params::Finish;

params::EpilogueConstants epilogue_constants(Finish finish, Epilogue epilogue, bool biased);

// What must happen to inputs before they are multiplied by the bank.
params::InputConstants input_constants(bool normed, const Bank& bank);

uint64_t operand_bytes(uint64_t rows, uint32_t row_bytes);

// Rounds a token in each workgroup.
Dispatch quantise_rows(Arithmetic arithmetic, const Features& features, std::array<uint32_t, 3> groups,
                       const params::Quantise& kernel);

template <class Product>
std::vector<params::BankConstants> banks_of(const std::vector<Product>& products) {
  std::vector<params::BankConstants> banks(products.size());
  std::ranges::transform(products, banks.begin(), [](const Product& product) { return product.bank.constants(); });
  return banks;
}

}  // namespace ridge::gpu
