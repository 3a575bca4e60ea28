// Prints the module, the name and the bytes of the params struct of each HIP kernel, for test_hip_code.py.

#include <iostream>

#include "backend/hip/variants/kernel_table.h"

int main() {
  for (const ridge::hip::KernelEntry& entry : ridge::hip::kernel_table())
    std::cout << entry.module << ' ' << entry.shader << ' ' << entry.params_bytes << '\n';
}
