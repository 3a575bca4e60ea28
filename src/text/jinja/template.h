// Renders Jinja templates.

#pragma once

#include <cstdint>
#include <string_view>

#include "base/local_time.h"
#include "text/jinja/syntax.h"

namespace ridge::jinja {

// Jinja as transformers sets it up: sandboxed and immutable, with trim_blocks, lstrip_blocks and loop controls.
// Any number of threads may render one at once. Every failure is an InputError.
class Template {
 public:
  explicit Template(std::string_view source);

  MarkedText render(const Dict& variables, uint64_t max_steps, LocalTime now = local_time_now()) const;

 private:
  Body body_;
};

}  // namespace ridge::jinja
