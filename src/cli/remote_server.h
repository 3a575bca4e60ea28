#pragma once

// Asks a running Ridge server about its models.

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "runtime/json.h"

namespace ridge {

// The message is a clause that follows the server's address.
class ServerTrouble : public Error {
 public:
  using Error::Error;
};

class RemoteServer {
 public:
  // Without a key, RIDGE_API_KEY is sent, but only once the server has asked for one.
  RemoteServer(std::string origin, std::optional<std::string> key);

  // A body makes it a POST. Throws ServerTrouble.
  Json ask(std::string_view path, const Json& body = {});
  // Absent if the server has no such model.
  Json describe(std::string_view model);

  bool needs_key() const { return needs_key_; }

 private:
  std::string origin_;
  std::optional<std::string> key_;
  bool needs_key_;
};

}  // namespace ridge
