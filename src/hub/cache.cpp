#include "hub/cache.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/append_file.h"
#include "base/file_name_rules.h"
#include "base/links.h"
#include "base/mapped_file.h"
#include "base/printable.h"
#include "base/write_time.h"
#include "hub/ascii.h"
#include "hub/checksum.h"
#include "hub/model_name.h"
#include "hub/settings.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";

std::optional<uint64_t> size_of(const fs::path& path) {
  const std::optional<FileIdentity> file = file_identity(path);
  return file ? std::optional(file->bytes) : std::nullopt;
}

fs::path with_folder(fs::path path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) refuse_write(path.parent_path(), error);
  return path;
}

// Leaves out links whose blob is gone, and enters no linked folder.
std::vector<std::string> files_under(const fs::path& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (size_of(entry->path())) {
      paths.push_back(entry->path().lexically_relative(folder).generic_string());
    } else if (is_link(entry->path())) {
      entry.disable_recursion_pending();
    }
  }
  return paths;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    paths.push_back(entry->path());
  }
  return paths;
}

// Follows no link, so nothing outside the cache is touched. Returns the bytes freed.
uint64_t erase(const fs::path& path) {
  uint64_t bytes = 0;
  if (!is_link(path)) {
    for (const fs::path& entry : entries_of(path)) bytes += erase(entry);
  }
  return bytes + remove_name(path);
}

// Windows keeps a file that a program has mapped. Trying the weights first leaves a loaded model whole.
std::vector<fs::path> largest_first(std::vector<fs::path> files) {
  std::ranges::stable_sort(files, std::greater<>(), size_of);
  return files;
}

std::set<FileIdentity> identities_of(const std::vector<fs::path>& files) {
  std::set<FileIdentity> identities;
  for (const fs::path& file : files) {
    if (const std::optional<FileIdentity> identity = file_identity(file)) identities.insert(*identity);
  }
  return identities;
}

std::optional<std::string> read_commit(const fs::path& ref) {
  if (!size_of(ref)) return std::nullopt;
  const MappedFile file(ref);
  const std::string_view commit = trimmed(file.text());
  return is_hash(commit, 40) ? std::optional<std::string>(commit) : std::nullopt;
}

void report(const ProgressCallback& progress, const RemoteFile& file, uint64_t done) {
  if (progress) progress({file.path, done, file.size, file.hash});
}

// A blob on its way, hashed as it arrives.
class PartialBlob final : public Sink {
 public:
  PartialBlob(const fs::path& path, const RemoteFile& file, const ProgressCallback& progress)
      : file_(file), progress_(progress), output_(path), checksum_(file) {
    if (output_.size() > file.size) output_.clear();
    const MappedFile earlier(path);
    checksum_.add(earlier.text());
    size_ = earlier.text().size();
  }

  uint64_t size() const override { return size_; }

  void clear() override {
    output_.clear();
    checksum_ = Checksum(file_);
    size_ = 0;
  }

  void append(std::string_view bytes) override {
    output_.append(bytes);
    checksum_.add(bytes);
    size_ += bytes.size();
    if (size_ < file_.size) report(progress_, file_, size_);
  }

  // Empties the blob instead if it is wrong. The size shows a second writer, where locks do not work.
  bool publish(const fs::path& name) {
    const bool right = std::move(checksum_).matches() && output_.size() == file_.size;
    right ? output_.publish(name) : clear();
    return right;
  }

 private:
  const RemoteFile& file_;
  const ProgressCallback& progress_;
  AppendFile output_;
  Checksum checksum_;
  uint64_t size_ = 0;
};

void download(const Repository& repository, std::string_view commit, const RemoteFile& file, PartialBlob& sink,
              const fs::path& name) {
  // What an earlier run left may be the damaged part, so that earns one fresh start.
  for (bool resumed = sink.size() > 0;; resumed = false) {
    repository.fetch(commit, file, sink, file.size);
    if (sink.publish(name)) return;
    if (!resumed) throw Error("{} arrived with the wrong checksum; try again", printable(file.path));
  }
}

void link(const fs::path& blob, const fs::path& name) {
  std::error_code error;
  fs::remove(name, error);
  fs::create_symlink(blob.lexically_relative(name.parent_path()), name, error);
  if (error && error != std::errc::file_exists) fs::rename(blob, name, error);  // exFAT has no links
  if (error && error != std::errc::file_exists) refuse_write(name, error);
}

bool hard_link(const fs::path& file, const fs::path& name) {
  remove_name(name);
  std::error_code error;
  fs::create_hard_link(without_links(file), name, error);
  return !error;
}

}  // namespace

Cache::Cache(const fs::path& root, std::string_view repository) : shared_(root) {
  const std::string_view owner = take_until(repository, '/');
  const std::string name = format_text("{}{}--{}", kFolderPrefix, owner, repository);
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::vector<std::string> Cache::repositories(const fs::path& root) {
  std::vector<std::string> names;
  for (const fs::path& folder : entries_of(root)) {
    std::string name = folder.filename().string();
    const size_t slash = name.find("--", kFolderPrefix.size());
    if (!name.starts_with(kFolderPrefix) || slash == std::string::npos) continue;
    names.push_back(name.replace(slash, 2, "/").substr(kFolderPrefix.size()));
  }
  return names;
}

bool Cache::exists() const {
  std::error_code ignored;
  return fs::exists(folder_, ignored);
}

std::vector<std::string> Cache::files(std::string_view commit) const { return files_under(snapshot(commit)); }

bool Cache::known_absent(std::string_view commit, std::string_view path) const {
  return size_of(folder_ / ".no_exist" / commit / path).has_value();
}

std::optional<std::string> Cache::commit_of(std::string_view revision) const {
  return is_hash(revision, 40) ? std::string(revision) : read_commit(folder_ / "refs" / revision);
}

std::vector<std::string> Cache::history(std::string_view revision) const {
  std::vector<std::string> commits;
  if (const std::optional<std::string> latest = commit_of(revision)) commits.push_back(*latest);
  if (revision != kMainBranch) return commits;

  std::set<std::optional<std::string>> claimed;
  for (const std::string& ref : files_under(folder_ / "refs")) claimed.insert(read_commit(folder_ / "refs" / ref));

  std::set<std::pair<fs::file_time_type, std::string>, std::greater<>> others;
  for (const fs::path& folder : entries_of(folder_ / "snapshots")) {
    const std::string commit = folder.filename().string();
    if (!claimed.contains(commit)) others.emplace(write_time(folder), commit);
  }
  for (const auto& [time, commit] : others) commits.push_back(commit);
  return commits;
}

uint64_t Cache::missing_bytes(std::string_view commit, const std::vector<RemoteFile>& files) const {
  uint64_t needed = 0;
  for (const RemoteFile& file : files) {
    if (size_of(blob(file)) == file.size || size_of(snapshot(commit) / file.path) == file.size) continue;
    if (shared_.holds(file)) continue;
    needed += std::min(file.size - std::min(size_of(partial(file)).value_or(0), file.size), UINT64_MAX - needed);
  }
  return needed;
}

void Cache::require_room(std::string_view commit, std::vector<RemoteFile> files) const {
  std::error_code error;
  // On Windows the library drops a path's last step, which may be a junction to another drive.
  const fs::space_info space = fs::space(with_folder(folder_).parent_path() / "", error);
  if (error || space.capacity == 0 || missing_bytes(commit, files) <= space.available) return;
  if (!uses_symbolic_links()) std::erase_if(files, [&](const RemoteFile& file) { return find_copy(file).has_value(); });
  if (const uint64_t needed = missing_bytes(commit, files); needed > space.available) {
    throw InputError("the download needs {}, but {} has {} free; make room, or set HF_HOME to another disk",
                     format_bytes(needed), printable_path(folder_.parent_path()), format_bytes(space.available));
  }
}

void Cache::store(const Repository& repository, std::string_view commit, const RemoteFile& file,
                  const ProgressCallback& progress) const {
  const fs::path name = snapshot(commit) / file.path;
  if (size_of(name) == file.size) return;
  bool reported = false;
  const LockFile lock(with_folder(locks_ / (file.hash + ".lock")), [&] {
    const uint64_t done = size_of(partial(file)).value_or(0);
    if (done < file.size) report(progress, file, done);
    reported = true;
  });
  const auto download_to = [&](const fs::path& path) {
    PartialBlob sink(with_folder(partial(file)), file, progress);
    download(repository, commit, file, sink, with_folder(path));
    reported = true;
  };

  if (size_of(name) != file.size) {
    if (uses_symbolic_links()) {
      if (size_of(blob(file)) != file.size && !shared_.link(file, with_folder(blob(file)))) download_to(blob(file));
      link(blob(file), with_folder(name));
    } else if (const std::optional<fs::path> copy = find_copy(file); !copy || !hard_link(*copy, with_folder(name))) {
      download_to(name);
    }
  }
  if (reported) report(progress, file, file.size);
}

// Without symbolic links, nothing records the hash of a snapshot's file, so this reads the likely ones.
std::optional<fs::path> Cache::find_copy(const RemoteFile& file) const {
  std::vector<fs::path> paths{blob(file)};
  if (shared_.holds(file)) paths.push_back(shared_.path_of(file.shared_hash));
  for (const fs::path& folder : entries_of(folder_ / "snapshots")) paths.push_back(folder / file.path);
  std::set<FileIdentity> tried;
  for (const fs::path& path : paths) {
    const std::optional<FileIdentity> found = file_identity(path);
    if (found && found->bytes == file.size && tried.insert(*found).second && has_checksum(path, file)) return path;
  }
  return std::nullopt;
}

void Cache::store_absence(std::string_view commit, std::string_view path) const {
  if (!system_allows_name(path)) return;
  const AppendFile marker(with_folder(folder_ / ".no_exist" / commit / path));
}

void Cache::store_commit(std::string_view revision, std::string_view commit) const {
  if (commit_of(revision) == commit || !system_allows_name(revision)) return;
  const LockFile lock(with_folder(locks_ / "main.lock"), [] {});
  AppendFile ref(folder_ / "main.incomplete");
  ref.clear();
  ref.append(commit);
  ref.publish(with_folder(folder_ / "refs" / revision));
}

std::vector<fs::path> Cache::unfinished() const {
  std::vector<fs::path> blobs = entries_of(folder_ / "blobs");
  std::erase_if(blobs, [](const fs::path& path) { return path.extension() != ".incomplete"; });
  return blobs;
}

uint64_t Cache::remove(const std::vector<fs::path>& files) const {
  const std::list<LockFile> locks = lock_unfinished(files);
  std::set<FileIdentity> unused = identities_of(files);
  uint64_t freed = 0;
  for (const fs::path& file : largest_first(files)) freed += erase(file);
  for (const FileIdentity& kept : identities_of(snapshot_files())) unused.erase(kept);
  std::vector<fs::path> blobs = entries_of(folder_ / "blobs");
  std::erase_if(blobs,
                [&](const fs::path& blob) { return !unused.contains(file_identity(blob).value_or(FileIdentity())); });
  freed += erase_blobs(blobs);
  drop_empty_snapshots();
  if (entries_of(folder_ / "snapshots").empty() && entries_of(folder_ / "blobs").empty()) erase(folder_);
  return freed;
}

uint64_t Cache::remove_all() const {
  const std::list<LockFile> locks = lock_unfinished(unfinished());
  // A linked folder may lie outside the cache.
  const bool linked = is_link(folder_) || is_link(folder_ / "blobs");
  const uint64_t freed = linked ? 0 : erase_blobs(entries_of(folder_ / "blobs"));
  return freed + erase(folder_);
}

std::vector<fs::path> Cache::snapshot_files() const {
  std::vector<fs::path> files;
  for (const std::string& path : files_under(folder_ / "snapshots")) files.push_back(folder_ / "snapshots" / path);
  return files;
}

uint64_t Cache::erase_blobs(const std::vector<fs::path>& blobs) const {
  uint64_t freed = 0;
  for (const fs::path& blob : blobs) {
    const std::optional<fs::path> stored = shared_.target_of(blob);
    freed += erase(blob);
    if (stored) freed += shared_.release(*stored);
  }
  return freed;
}

std::list<LockFile> Cache::lock_unfinished(const std::vector<fs::path>& files) const {
  std::set<std::string> hashes;
  for (const fs::path& file : files) {
    const std::string name = file.filename().string();
    if (file.extension() == ".incomplete") hashes.insert(name.substr(0, name.find('.')));
  }
  std::list<LockFile> locks;
  for (const std::string& hash : hashes) {
    locks.emplace_back(with_folder(locks_ / (hash + ".lock")), [&] {
      throw InputError("another program is downloading into {}; stop it, or wait for it", printable_path(folder_));
    });
  }
  return locks;
}

// huggingface_hub takes a branch without its snapshot for damage.
void Cache::drop_empty_snapshots() const {
  for (const fs::path& folder : entries_of(folder_ / "snapshots")) {
    if (!files_under(folder).empty()) continue;
    for (const std::string& ref : files_under(folder_ / "refs")) {
      if (read_commit(folder_ / "refs" / ref) == folder.filename().string()) erase(folder_ / "refs" / ref);
    }
    erase(folder_ / ".no_exist" / folder.filename());
    erase(folder);
  }
}

}  // namespace ridge::hub
