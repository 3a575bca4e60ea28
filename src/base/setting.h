// The settings that a Message can mention, as the cause of a failure or as its remedy.

#pragma once

#include <cstdint>

#include "base/message.h"

namespace ridge {

// Each has plain words in setting.cpp, and a flag in cli/setting_flags.cpp.
enum class Setting : uint8_t {
  // Loading a model
  Device,
  Context,
  BatchSize,
  KvMode,
  ResidentKv,
  Precision,
  MemoryLimit,
  GpuLayers,
  Kernel,
  NoTune,
  DraftHead,
  DraftVocabulary,
  Drafter,
  Template,

  // Serving
  Host,
  Port,
  ApiKey,
  AllowedHost,
  AllowedOrigin,
  QueueLength,
  KeepAwake,
  CacheVram,
  CacheRam,
  CacheDisk,
  StateFolder,

  // Files
  OutputType,
  Force,
  RemoveAll,

  // Measuring
  ResetTuning,
  Report,
  Json,
  TextFile,
  LogitsFile,
  PromptLengths,
  ReplyLengths,
  Depths,

  // Comparing builds
  BuildCommand,
  GateCommand,
  AgentCommand,
  WorkFolder,
  PinClocks,
};

}  // namespace ridge
