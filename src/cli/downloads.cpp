#include "cli/downloads.h"

#include <memory>

#include "base/text_format.h"
#include "cli/console.h"

namespace ridge {

ProgressCallback download_reporter() {
  return [line = std::make_shared<ProgressLine>()](const DownloadProgress& progress) {
    if (progress.done < progress.total) {
      line->show(format_text("of {}: {}", format_bytes(progress.total), progress.file),
                 static_cast<double>(progress.done) / progress.total);
    } else {
      line->erase();
      note(format_text("downloaded {} ({})", progress.file, format_bytes(progress.total)));
    }
  };
}

}  // namespace ridge
