// The proxy in the system's own settings.

#pragma once

#include <string>

namespace ridge {

// As Windows keeps them. Both are empty on Linux, which has only the environment variables.
struct SystemProxy {
  std::string servers;     // "host:port", or one for each scheme: "http=host:port;https=host:port"
  std::string exceptions;  // "*.example.com;10.*;<local>"
};

SystemProxy system_proxy();

}  // namespace ridge
