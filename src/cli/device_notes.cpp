#include "cli/device_notes.h"

#include "base/text_format.h"
#include "cli/console.h"
#include "lab/findings.h"

namespace ridge {

void note_device(const DeviceInfo& device, bool offloads_experts) {
  constexpr uint64_t kWorthAReboot = uint64_t{1} << 30;
  for (const Finding& finding : examine_driver(device, "/"))
    note(format_text("{}: {}; {}", finding.what, finding.cost, finding.remedy));
  const SharedRam& ram = device.shared_ram;
  if (offloads_experts && ram.beyond_limit >= kWorthAReboot && !ram.raising_limit.empty()) {
    note(format_text("the GPU could hold {} more of the experts, which would be faster; {}",
                     format_bytes(ram.beyond_limit), ram.raising_limit));
  }
}

}  // namespace ridge
