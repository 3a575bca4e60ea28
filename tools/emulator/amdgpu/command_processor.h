#pragma once

// Executes the PM4 packets of a command buffer, one after the other and at once.

#include <array>
#include <span>

#include "amdgpu/dispatcher.h"

namespace emulator {

// The GPU's clock, which is the host's at 100 MHz.
uint64_t gpu_clock();

class CommandProcessor {
 public:
  void execute(uint64_t address, uint32_t words);
  void end_submission() { dispatcher_.barrier(); }

 private:
  using Words = std::span<const uint32_t>;

  void execute_packet(uint32_t opcode, Words body);
  bool set_registers(uint32_t opcode, Words body);
  void dispatch(Words groups, uint32_t initiator);
  void copy_by_dma(Words body) const;
  void copy_data(Words body);
  // By its address in the register space.
  uint32_t& shader_register(uint32_t address);

  std::array<uint32_t, 1024> shader_registers_{};
  uint64_t indirect_base_ = 0;
  std::string next_name_;
  Dispatcher dispatcher_;
};

}  // namespace emulator
