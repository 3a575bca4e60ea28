#include "hub/headers.h"

#include <algorithm>
#include <cstring>

#include "base/append_file.h"
#include "base/file_name_rules.h"
#include "base/printable.h"
#include "base/temporary_folder.h"
#include "format/gguf.h"
#include "format/hfq.h"
#include "format/json.h"
#include "hub/selection.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

// Most shards' headers fit the first step. A vocabulary takes about ten megabytes.
constexpr uint64_t kFirstStep = 128 << 10;
constexpr uint64_t kLongestStep = 8 << 20;
// Past any that the readers accept.
constexpr uint64_t kLargestHeader = uint64_t{512} << 20;

class FileSink final : public Sink {
 public:
  explicit FileSink(const fs::path& path) : output_(path) {}

  uint64_t size() const override { return output_.size(); }
  void clear() override { output_.clear(); }
  void append(std::string_view bytes) override { output_.append(bytes); }

 private:
  AppendFile output_;
};

// Only parsing shows where a GGUF's or an HFQ file's header ends.
bool ends_inside_header(const fs::path& path) {
  const ModelFile file(path, Reading::Headers);
  try {
    if (file.container() == Container::Gguf) stored_gguf_keys(file);
    if (file.container() == Container::Hfq) read_hfq(file);
  } catch (const CutHeaderError&) {
    return true;
  }
  if (file.container() != Container::Safetensors) return false;
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, file.text().data(), sizeof header_bytes);
  return sizeof header_bytes + header_bytes > file.text().size();
}

// The repository's layout in a temporary folder, so that the usual readers find what they expect.
class Mirror {
 public:
  explicit Mirror(const RemoteModel& model) : model_(model) {}

  const fs::path& root() const { return folder_.path(); }

  std::string fetch_whole(std::string_view path) const {
    const RemoteFile file = model_.files({std::string(path)})[0];
    if (file.size > kLargestHeader) refuse_size(file);
    FileSink sink(place(file));
    model_.repository.fetch(model_.listing.commit, file, sink, file.size);
    return std::string(MappedFile(root() / path).text());
  }

  void fetch_headers(const std::vector<std::string>& paths) const {
    for (const RemoteFile& file : model_.files(paths)) {
      FileSink sink(place(file));
      do {
        if (sink.size() > kLargestHeader) refuse_size(file);
        const uint64_t end = sink.size() + std::clamp(3 * sink.size(), kFirstStep, kLongestStep);
        model_.repository.fetch(model_.listing.commit, file, sink, std::min(end, file.size));
      } while (sink.size() < file.size && ends_inside_header(root() / file.path));
    }
  }

  // The readers name the file that they were given, which means nothing to the user.
  [[noreturn]] void reword(const InputError& error) const {
    std::string message = error.what();
    const std::string folder = printable_path(root());
    if (const size_t at = message.find(folder); at != std::string::npos) {
      message.replace(at, folder.size(), model_.repository.name());
    }
    throw InputError("{}", message);
  }

 private:
  fs::path place(const RemoteFile& file) const {
    fs::path path = root() / file.path;
    std::error_code ignored;  // opening the file reports it
    fs::create_directories(path.parent_path(), ignored);
    return path;
  }

  [[noreturn]] void refuse_size(const RemoteFile& file) const {
    throw InputError("{} of {} holds more than {} of settings; use another repository", printable(file.path),
                     model_.repository.name(), format_bytes(kLargestHeader));
  }

  const RemoteModel& model_;
  TemporaryFolder folder_;
};

Checkpoint::Contents read_folder(const RemoteModel& model, const Mirror& mirror) {
  const std::vector<std::string> paths = model.listing.paths();
  const auto has = [&](std::string_view path) { return std::ranges::find(paths, path) != paths.end(); };
  decltype(Checkpoint::Contents::sidecars) sidecars;
  for (const std::string_view name : kSidecars) {
    if (has(name)) sidecars.emplace(name, mirror.fetch_whole(name));
  }
  if (has(kWeightsName)) {
    mirror.fetch_headers({std::string(kWeightsName)});
  } else {
    mirror.fetch_whole(kShardIndexName);
    mirror.fetch_headers(shard_names(mirror.root() / kShardIndexName));
  }
  Checkpoint::Contents contents = Checkpoint::read(mirror.root(), Reading::Headers);
  contents.sidecars = std::move(sidecars);
  contents.path = model.repository.name();
  return contents;
}

Checkpoint::Contents read_parts(const RemoteModel& model, const Mirror& mirror) {
  mirror.fetch_headers(model.parts);
  Checkpoint::Contents contents = Checkpoint::read(mirror.root() / model.parts[0], Reading::Headers);
  contents.path = format_text("{}:{}", model.repository.name(), model.parts[0]);
  return contents;
}

}  // namespace

std::vector<RemoteFile> RemoteModel::files(const std::vector<std::string>& paths) const {
  std::vector<RemoteFile> found;
  for (const std::string& path : paths) {
    const auto file = std::ranges::find(listing.files, path, &RemoteFile::path);
    if (file == listing.files.end()) {
      throw InputError("{} lacks its file {}; use another repository", repository.name(), printable(path));
    }
    if (!system_allows_name(path)) {
      throw InputError("Windows cannot store a file named {}; download it from {} yourself, under another name",
                       printable(path), repository.name());
    }
    if (file->hash.empty()) repository.refuse_access();
    found.push_back(*file);
  }
  return found;
}

std::vector<RemoteFile> RemoteModel::weights() const {
  if (!parts.empty()) return files(parts);
  std::vector<std::string> paths = listing.paths();
  std::erase_if(paths, [](const std::string& path) {
    return !path.ends_with(".safetensors") || path.find('/') != std::string::npos;
  });
  return files(paths);
}

Checkpoint read_settings(const RemoteModel& model) {
  Checkpoint::Contents contents{.container = Container::Safetensors, .path = model.repository.name()};
  if (!flatten_json(Mirror(model).fetch_whole(kConfigName), "", contents.metadata)) {
    throw InputError("the {} of {} is malformed; use another repository", kConfigName, model.repository.name());
  }
  return Checkpoint(std::move(contents));
}

Checkpoint read_headers(const RemoteModel& model) {
  const Mirror mirror(model);
  try {
    return Checkpoint(model.parts.empty() ? read_folder(model, mirror) : read_parts(model, mirror));
  } catch (const InputError& error) {
    mirror.reword(error);
  }
}

}  // namespace ridge::hub
