#include "runtime/device_speed.h"

#include <cstdint>
#include <sstream>

#include "base/cache_file.h"
#include "base/text_format.h"
#include "measure/samples.h"

namespace ridge {
namespace {

constexpr std::string_view kExtension = ".speed";
constexpr size_t kMostFiles = 32;
constexpr uint32_t kSamples = 5;

// A GPU that is nearly full gets a smaller probe, which would measure its cache.
constexpr double kLeastTrustedBytes = 512 << 20;

}  // namespace

double memory_speed(Instruments& instruments, const std::filesystem::path& folder) {
  const DeviceDetails device = instruments.details();
  const std::filesystem::path file =
      folder / (fingerprint(format_text("{}\n{}\n{}", device.backend, device.hardware, device.driver)) += kExtension);
  double speed = 0;
  if (!folder.empty() && std::istringstream(read_cache_file(file).value_or("")) >> speed && speed > 0) return speed;

  const Probe probe = instruments.probe(ProbeKind::Bytes);
  const auto measured = static_cast<uint64_t>(probe.work / median(WarmUp().take_samples(kSamples, probe.seconds)));
  if (!folder.empty() && probe.work >= kLeastTrustedBytes) {
    write_cache_file(file, std::to_string(measured));
    prune_cache_files(folder, kExtension, kMostFiles);
  }
  return measured;
}

}  // namespace ridge
