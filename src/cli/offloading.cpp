#include "cli/offloading.h"

#include "base/text_format.h"
#include "cli/console.h"
#include "graph/instruments.h"

namespace ridge {

double offloaded_share(Backend& backend, const Plan& plan, const LoadOptions& options) {
  return backend.instruments() == nullptr ? 0 : backend.instruments()->offloaded_share(plan, options);
}

uint32_t rows_for_offload(double share) { return share > 0.3 ? 8192 : share > 0.1 ? 4096 : 0; }

void note_offload(const OffloadReport& report) {
  note(format_text("{} of {} experts are on the GPU, in {}; copies of experts take {} of RAM, {} of it pinned",
                   report.cached, report.experts, format_bytes(report.cache_bytes), format_bytes(report.host_bytes),
                   format_bytes(report.pinned_bytes)));
  if (report.reads_file) {
    note(
        "there is too little RAM for the other experts, so they are read from the model's file as needed, which will "
        "be slow; use a smaller quantisation or a shorter context");
  }
}

}  // namespace ridge
