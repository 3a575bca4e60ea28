#pragma once

// Why a request gets no reply, before any API has given that its form.

#include <cstdint>
#include <string>

#include "base/error.h"

namespace ridge::server {

struct Refusal {
  int status = 400;
  std::string message;
  uint64_t prompt_tokens = 0;  // both are set if the prompt is too long
  uint32_t context = 0;

  bool overflows() const { return context > 0; }
};

inline Refusal stopping() { return {503, "the server is stopping; try again when it is back"}; }

class Refused : public Error {
 public:
  explicit Refused(Refusal given) : Error("{}", given.message), refusal(std::move(given)) {}

  Refusal refusal;
};

}  // namespace ridge::server
