#pragma once

// The address by which all APIs know one card.

#include "base/text_format.h"
#include "graph/instruments.h"

namespace ridge::gpu {

// AMD's Windows driver tells Vulkan no PCI address, but every API there tells Windows's own number for the card.
inline std::string card_address(const DeviceDetails& details) {
  return details.luid != 0 ? format_text("LUID {:x}", details.luid) : details.pci_address;
}

}  // namespace ridge::gpu
