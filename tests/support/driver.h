#pragma once

// The main function of a program that a Python test runs. Its exit status is 2 for bad input, as Ridge's is.

#include <iostream>
#include <string>
#include <vector>

#include "base/error.h"

namespace ridge::test {

inline int run_driver(int count, char** arguments, void (*run)(const std::vector<std::string>&)) {
  try {
    run({arguments + 1, arguments + count});
    return 0;
  } catch (const InputError& error) {
    std::cerr << error.what() << '\n';
    return 2;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace ridge::test
