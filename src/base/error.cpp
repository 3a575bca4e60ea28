#include "base/error.h"

namespace ridge {

Message message_of(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  return error != nullptr ? error->message() : Message(failure.what());
}

}  // namespace ridge
