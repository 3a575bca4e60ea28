#include "lab/doctor.h"

#include <algorithm>

#include "base/environment.h"
#include "base/resources.h"
#include "base/setting.h"
#include "base/text_format.h"
#include "graph/kv_modes.h"
#include "lab/distribution.h"
#include "lab/filler.h"
#include "lab/windows_findings.h"
#include "measure/stopwatch.h"
#include "tune/concerns.h"
#include "tune/store.h"

namespace ridge {
namespace {

constexpr double kLoadSeconds = 0.15;

// The logits of the prompt's last positions and of one more token. Prefill takes `width` tokens a step.
std::vector<float> last_logits(Engine& engine, std::span<const uint32_t> tokens, uint32_t width) {
  const uint32_t prompt = tokens.size() - 1;
  std::vector<float> logits;
  Sequence sequence = engine.new_sequence();
  while (sequence.length() < tokens.size()) {
    const uint32_t start = sequence.length();
    Feed feed{sequence, tokens.subspan(start, start == prompt ? 1 : std::min(width, prompt - start))};
    for (uint32_t row = 0; row < feed.tokens.size(); ++row) {
      if (start + row + kAgreementOutputs >= prompt) feed.outputs.push_back({row});
    }
    engine.step(feed);
    const size_t count = feed.outputs.size() * engine.vocabulary_size();
    logits.resize(logits.size() + count);
    engine.read_logits(0, std::span(logits).last(count));
  }
  return logits;
}

void append(Findings& findings, const Findings& more) { findings.insert(findings.end(), more.begin(), more.end()); }

}  // namespace

Agreement compare_prefill_with_decode(Engine& engine, Precision precision, const Agreement* f16) {
  const std::vector<uint32_t> tokens = Filler(engine).tokens(kAgreementTokens);
  Agreement agreement{.kv_mode = std::string(info(kv_mode_of(engine.plan())).name),
                      .logits = last_logits(engine, tokens, 1)};
  const std::vector<float> batched = last_logits(engine, tokens, engine.capacity().rows);
  const auto kl_at = [&, width = size_t{engine.vocabulary_size()}](std::span<const float> other, size_t row) {
    const Distribution decoded(std::span(agreement.logits).subspan(row * width, width));
    return decoded.divergence_to(Distribution(other.subspan(row * width, width)));
  };
  agreement.next_kl = kl_at(batched, kAgreementOutputs);
  for (size_t row = 0; row < kAgreementOutputs; ++row) {
    agreement.prompt_kl += kl_at(batched, row) / kAgreementOutputs;
    if (f16 != nullptr) agreement.f16_kl += kl_at(f16->logits, row) / kAgreementOutputs;
  }
  // With rounded activations the two ways differ, so only a gross fault can show. 4 bits alone cost about 0.5.
  const double rounded_limit = precision == Precision::Int4 ? 2 : 0.15;
  agreement.limit = std::max(agreement.f16_kl, precision == Precision::Exact ? 0.002 : rounded_limit);
  return agreement;
}

Diagnosis diagnose(Backend& backend, const std::filesystem::path& root, const std::filesystem::path& tuning_folder) {
  Diagnosis diagnosis{.device = backend.device(), .findings = examine_environment(environment_variable)};
  const std::optional<WddmMachine> windows = describe_wddm_machine();
  if (windows) append(diagnosis.findings, examine_windows(*windows));
  Instruments* instruments = backend.instruments();
  if (instruments == nullptr) {
    append(diagnosis.findings, examine_card({.root = root}));
    return diagnosis;
  }

  diagnosis.details = instruments->details();
  append(diagnosis.findings, examine_driver(diagnosis.device, root));
  // A software driver has no clock of its own.
  if (diagnosis.device.kind != DeviceKind::SoftwareGpu) {
    diagnosis.ramp = measure_ramp(*instruments);
    append(diagnosis.findings, examine_ramp(*diagnosis.ramp));
  }
  diagnosis.ceilings = measure_ceilings(*instruments);
  const Probe memory = instruments->probe(ProbeKind::Bytes);
  const Probe arithmetic = instruments->probe(ProbeKind::FloatOperations);
  const auto load = [&] {
    for (const Stopwatch stopwatch; stopwatch.seconds() < kLoadSeconds; memory.seconds()) arithmetic.seconds();
  };
  append(diagnosis.findings, examine_card({root, diagnosis.details.pci_address, diagnosis.device.kind, load}));
  const std::optional<WddmGpu> gpu = find_wddm_gpu(diagnosis.details.luid);
  if (windows && gpu) {
    append(diagnosis.findings, examine_windows_gpu({.machine = *windows,
                                                    .gpu = *gpu,
                                                    .kind = diagnosis.device.kind,
                                                    .small_bar = diagnosis.details.small_bar,
                                                    .ram_bytes = total_memory(root)}));
  }

  const Record record = Store(tuning_folder, diagnosis.details).read();
  diagnosis.tuned_shapes = record.shapes.size();
  append(diagnosis.findings, examine_record(record));
  return diagnosis;
}

Findings examine_record(const Record& record) {
  const Message report =
      Message::format("try another version of the driver, and send us what `ridge doctor {}` prints", Setting::Report);
  const Message avoided = Message::format("the tuner avoids it, but {} and {} do not; the next best may be slower",
                                          Setting::NoTune, Setting::Kernel);
  Findings findings;
  for (const Concern& concern : find_concerns(record)) {
    const std::string what = format_text("{} {}", concern.variant, concern.detail);
    switch (concern.kind) {
      case Concern::Kind::Fatal:
        findings.push_back(
            {"variant-fatal", what, avoided,
             Message::format("if Ridge was only killed, run `ridge tune MODEL {}`", Setting::ResetTuning)});
        break;
      case Concern::Kind::Rejected:
        findings.push_back({"variant-rejected", what, avoided, report});
        break;
      case Concern::Kind::Slow:
        findings.push_back({"variant-slow", what, avoided, report});
        break;
      case Concern::Kind::SlowerThanBefore:
        findings.push_back(
            {"variant-regressed", what, "up to that factor, where it was the best", "go back to that driver"});
        break;
    }
  }
  return findings;
}

Findings examine_ramp(const ClockRamp& ramp) {
  if (ramp.seconds < 0.1 || ramp.slowdown < 1.1) return {};
  return {{"clock-ramp", format_text("after a rest the GPU takes {:.2f} s to reach its speed", ramp.seconds),
           format_text("work takes {:.0f}% longer until then", 100 * (ramp.slowdown - 1)),
           describe_wddm_machine()
               ? "at the price of idle power, choose Windows's best performance power mode"
               : "at the price of idle power, write 'high' to the card's power_dpm_force_performance_level"}};
}

Findings examine_agreement(const Agreement& agreement) {
  if (agreement.holds()) return {};
  return {{"prefill-disagrees",
           Message::format("with {} {}, prefill and decode differ: KL {:.3g}, and {:.3g} a step later", Setting::KvMode,
                           agreement.kv_mode, agreement.prompt_kl, agreement.next_kl),
           "wrong replies",
           Message::format("run `ridge tune MODEL`; if it stays, use {} cpu and report it with {}", Setting::Device,
                           Setting::Json)}};
}

}  // namespace ridge
