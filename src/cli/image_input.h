// The images that `ridge run` is given as files.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/request.h"

namespace ridge {

// The images of the user's next message.
class PendingImages {
 public:
  // Reads a file, a pipe or, for "-", standard input. Throws InputError, also if the model cannot see.
  void add(const std::string& path, bool model_sees);

  // Appends the user's message, which shows the images before its text. Throws InputError past a request's limits.
  void send(const std::string& text, Request& request) const;

 private:
  std::vector<std::shared_ptr<const ImageFile>> files_;
};

}  // namespace ridge
