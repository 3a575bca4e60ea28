#include "base/setting.h"

namespace ridge {

std::string_view plain_name(Setting setting) {
  switch (setting) {
    case Setting::Device:
      return "the device";
    case Setting::Context:
      return "the context size";
    case Setting::BatchSize:
      return "the batch size";
    case Setting::KvMode:
      return "the KV mode";
    case Setting::ResidentKv:
      return "a resident KV limit";
    case Setting::Precision:
      return "the precision";
    case Setting::MemoryLimit:
      return "the memory limit";
    case Setting::GpuLayers:
      return "the GPU layers";
    case Setting::Kernel:
      return "a forced kernel";
    case Setting::NoTune:
      return "the untuned mode";
    case Setting::DraftHead:
      return "the MTP head";
    case Setting::DraftVocabulary:
      return "the draft vocabulary";
    case Setting::Drafter:
      return "the drafter";
    case Setting::Template:
      return "the template";
    case Setting::Host:
      return "the host";
    case Setting::Port:
      return "the port";
    case Setting::ApiKey:
      return "an API key";
    case Setting::AllowedHost:
      return "an allowed host";
    case Setting::AllowedOrigin:
      return "an allowed origin";
    case Setting::QueueLength:
      return "the queue's length";
    case Setting::KeepAwake:
      return "the keep-awake time";
    case Setting::CacheVram:
      return "the cache's VRAM";
    case Setting::CacheRam:
      return "the cache's RAM";
    case Setting::CacheDisk:
      return "the cache's disk space";
    case Setting::StateFolder:
      return "the state folder";
    case Setting::OutputType:
      return "the output type";
    case Setting::Force:
      return "permission";
    case Setting::RemoveAll:
      return "the choice of all";
    case Setting::ResetTuning:
      return "with a reset";
    case Setting::Report:
      return "with a report";
    case Setting::Json:
      return "JSON output";
    case Setting::TextFile:
      return "a text file";
    case Setting::LogitsFile:
      return "a logits file";
    case Setting::PromptLengths:
      return "the prompt lengths";
    case Setting::ReplyLengths:
      return "the reply lengths";
    case Setting::Depths:
      return "the depths";
    case Setting::BuildCommand:
      return "the build command";
    case Setting::GateCommand:
      return "the gate command";
    case Setting::AgentCommand:
      return "the agent command";
    case Setting::WorkFolder:
      return "the work folder";
    case Setting::PinClocks:
      return "pinned clocks";
  }
  return {};
}

}  // namespace ridge
