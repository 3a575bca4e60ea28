// Describes a model and its memory plan, without loading it.

#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/memory_plan.h"
#include "engine/sampler.h"
#include "format/checkpoint.h"
#include "graph/backend.h"
#include "lab/subject.h"
#include "model/model.h"
#include "runtime/opened_tower.h"

namespace ridge {

struct Inspection {
  struct Part {
    std::string device;
    uint32_t layers = 0;
    MemoryReport memory;
    std::string memory_text;
  };

  struct TypeShare {
    uint32_t tensors = 0;
    uint64_t bytes = 0;
  };

  const Checkpoint& checkpoint;
  const Model& model;
  std::map<std::string, TypeShare> types;
  SamplingSettings sampling;

  // As it would be loaded for one conversation.
  std::optional<OpenedTower> tower;  // with the most tokens that there is room for
  std::string device;
  LoadOptions load_options;
  KvMode kv_mode = KvMode::F16;
  StateSize state;
  uint32_t cpu_layers = 0;
  MemoryReport memory;
  std::vector<Part> parts;                                // one for each device, in the order of the layers
  std::map<std::string, std::set<std::string>> variants;  // by op
};

Inspection inspect(const Subject& subject, const DraftSettings& drafts, const TowerSettings& towers);

}  // namespace ridge
