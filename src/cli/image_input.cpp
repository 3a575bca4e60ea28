#include "cli/image_input.h"

#include <utility>

#include "base/error.h"
#include "base/text_file.h"
#include "base/user_folders.h"
#include "runtime/prompt/attachment_marks.h"
#include "runtime/prompt/prompter.h"

namespace ridge {

void PendingImages::add(const std::string& path, bool model_sees) {
  if (!model_sees) throw NoVisionTower();
  require_few_images(files_.size() + 1);
  std::string bytes = read_start_of_file(with_home(path), kLargestImageFile + 1);
  try {
    auto file = std::make_shared<const ImageFile>(std::move(bytes));
    file->require_whole();
    files_.push_back(std::move(file));
  } catch (const InputError& error) {
    throw InputError("cannot read {}: {}", text_file_name(path), error.message());
  }
}

void PendingImages::send(const std::string& text, Request& request) const {
  std::string marks;
  for (const std::shared_ptr<const ImageFile>& file : files_) {
    const std::string mark = attachment_mark(file->digest());
    request.images.emplace(mark, file);
    marks += mark + '\n';
  }
  require_few_images(request.images.size());
  require_few_pixels(request.images);
  request.messages.push_back({Role::User, marks + text});
}

}  // namespace ridge
