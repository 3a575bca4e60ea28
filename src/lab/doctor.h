// Examines a device, its driver and its tuning record, and checks that prefill agrees with decode.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "lab/ceilings.h"
#include "lab/findings.h"
#include "runtime/devices.h"
#include "tune/record.h"

namespace ridge {

// What compare_prefill_with_decode needs of an engine.
inline constexpr uint32_t kAgreementTokens = 66;
inline constexpr uint32_t kAgreementOutputs = 8;

// KL divergences between the prefill of a prompt and decoding it token by token.
struct Agreement {
  std::string kv_mode;
  double prompt_kl = 0;  // the mean over its last positions
  double next_kl = 0;    // of the decode step after it
  double limit = 0;
  double f16_kl = 0;          // the mean between this mode's decoding and f16's
  std::vector<float> logits;  // of decoding

  bool holds() const { return prompt_kl <= limit && next_kl <= limit; }
};

// A quantised cache magnifies small differences, up to its own divergence from `f16`, the same model's result in f16.
Agreement compare_prefill_with_decode(Engine& engine, Precision precision, const Agreement* f16 = nullptr);

struct Diagnosis {
  DeviceInfo device;
  DeviceDetails details;
  std::optional<Ceilings> ceilings;
  std::optional<ClockRamp> ramp;
  size_t tuned_shapes = 0;
  std::vector<Agreement> agreements;
  Findings findings;
  std::vector<ListedGpu> gpus;  // of the machine, if HIP reaches any
};

// Measures the device, and reads the system under `root`, the environment and the device's record in `tuning_folder`.
Diagnosis diagnose(Backend& backend, const std::filesystem::path& root, const std::filesystem::path& tuning_folder);

Findings examine_record(const Record& record);
Findings examine_ramp(const ClockRamp& ramp);
Findings examine_agreement(const Agreement& agreement);

}  // namespace ridge
