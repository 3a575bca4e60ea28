#include "cli/setting_flags.h"

namespace ridge {

std::string_view flag_name(Setting setting) {
  switch (setting) {
    case Setting::Device:
      return "--device";
    case Setting::Context:
      return "-c";
    case Setting::BatchSize:
      return "--prefill";
    case Setting::KvMode:
      return "--kv";
    case Setting::ResidentKv:
      return "--kv-resident";
    case Setting::Precision:
      return "--precision";
    case Setting::MemoryLimit:
      return "--vram";
    case Setting::GpuLayers:
      return "--gpu-layers";
    case Setting::Kernel:
      return "--kernel";
    case Setting::NoTune:
      return "--no-tune";
    case Setting::DraftHead:
      return "--mtp";
    case Setting::DraftVocabulary:
      return "--draft-vocab";
    case Setting::Drafter:
      return "--drafter";
    case Setting::Template:
      return "--template";
    case Setting::Host:
      return "--host";
    case Setting::Port:
      return "--port";
    case Setting::ApiKey:
      return "--api-key";
    case Setting::AllowedHost:
      return "--allow-host";
    case Setting::AllowedOrigin:
      return "--allow-origin";
    case Setting::QueueLength:
      return "--queue";
    case Setting::KeepAwake:
      return "--keep-awake";
    case Setting::CacheVram:
      return "--cache-vram";
    case Setting::CacheRam:
      return "--cache-ram";
    case Setting::CacheDisk:
      return "--cache-disk";
    case Setting::StateFolder:
      return "--state-dir";
    case Setting::OutputType:
      return "--type";
    case Setting::Force:
      return "--force";
    case Setting::RemoveAll:
      return "--all";
    case Setting::ResetTuning:
      return "--reset";
    case Setting::Report:
      return "--report";
    case Setting::Json:
      return "--json";
    case Setting::TextFile:
      return "--text";
    case Setting::LogitsFile:
      return "--logits";
    case Setting::PromptLengths:
      return "-p";
    case Setting::ReplyLengths:
      return "-n";
    case Setting::Depths:
      return "-d";
    case Setting::BuildCommand:
      return "--build";
    case Setting::GateCommand:
      return "--gate";
    case Setting::AgentCommand:
      return "--agent";
    case Setting::WorkFolder:
      return "--work";
    case Setting::PinClocks:
      return "--pin-clocks";
  }
  return {};
}

}  // namespace ridge
