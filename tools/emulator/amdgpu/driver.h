#pragma once

// Answers a program's requests to amdgpu. Mesa's stand-in, which is loaded behind us, gives the device and its facts.

#include <functional>

namespace emulator {

// Returns 0 or an errno. `pass_on` has Mesa's stand-in answer, in the same way.
int answer_request(int descriptor, unsigned long request, void* argument, const std::function<int()>& pass_on);

}  // namespace emulator
