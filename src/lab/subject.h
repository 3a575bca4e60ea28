// The model that a measurement is about, and how to load it.

#pragma once

#include "format/checkpoint.h"
#include "model/model.h"
#include "runtime/observer.h"
#include "runtime/settings.h"

namespace ridge {

struct Subject {
  const Checkpoint& checkpoint;
  const Model& model;  // the checkpoint's
  const LoadSettings& load;
  Observer observer;
};

}  // namespace ridge
