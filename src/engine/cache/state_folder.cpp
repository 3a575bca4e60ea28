#include "engine/cache/state_folder.h"

#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <utility>

#include "base/append_file.h"
#include "base/error.h"
#include "base/lock_file.h"
#include "base/printable.h"
#include "base/setting.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kStateVersion = 1;  // of the header; the identity covers the layout of the state
constexpr std::array<char, 8> kMagic{'R', 'I', 'D', 'G', 'E', 'S', 'T', 'A'};
constexpr std::string_view kWholeSuffix = ".ridge-state";
constexpr std::string_view kPartialSuffix = ".ridge-partial";
constexpr uint64_t kMostQueuedBytes = uint64_t{32} << 20;

// The state's bytes follow it.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kStateVersion;
  uint32_t part = 0;
  Digest identity;
  Digest before;
  uint32_t page = 0;
  uint32_t length = 0;
  std::array<uint32_t, kPageTokens> tokens{};
  Digest checksum;  // of the rest of the header, and the state

  bool operator==(const Header&) const = default;
};
static_assert(std::has_unique_object_representations_v<Header>);

Header header_of(const StateKey& key, Digest identity, std::span<const std::byte> state) {
  Header header{.part = static_cast<uint32_t>(key.part),
                .identity = identity,
                .before = key.before,
                .page = key.page,
                .length = static_cast<uint32_t>(key.tokens.size())};
  std::ranges::copy(key.tokens, header.tokens.begin());
  header.checksum = Digest().then(std::as_bytes(std::span(&header, 1))).then(state);
  return header;
}

std::optional<StateKey> key_in(const Header& header) {
  if (header.part > static_cast<uint32_t>(StatePart::Slot) || header.length == 0 || header.length > kPageTokens) {
    return std::nullopt;
  }
  return StateKey{header.before,
                  static_cast<StatePart>(header.part),
                  {header.tokens.begin(), header.tokens.begin() + header.length},
                  header.page};
}

bool read_bytes(std::ifstream& file, void* bytes, size_t size) {
  return static_cast<bool>(file.read(static_cast<char*>(bytes), static_cast<std::streamsize>(size)));
}

void remove_file(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

void write_file(const fs::path& path, const Header& header, std::span<const std::byte> state) {
  const fs::path partial = fs::path(path).replace_extension(kPartialSuffix);
  try {
    AppendFile file(partial, AppendFile::Readers::Owner);
    file.append({reinterpret_cast<const char*>(&header), sizeof(header)});
    file.append({reinterpret_cast<const char*>(state.data()), state.size()});
    fs::rename(partial, path);  // without waiting for the disk: the checksum finds what a power cut tears
  } catch (const std::exception&) {
    remove_file(partial);
    throw;
  }
}

void make_private_folder(const fs::path& path) {
  std::error_code error;
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms::owner_all, error);
  if (error) refuse_write(path, error);
  if ((fs::status(path).permissions() & fs::perms::others_write) != fs::perms::none) {
    throw InputError("anyone may write to {}; give {} a folder of your own", printable_path(path),
                     Setting::StateFolder);
  }
}

struct Found {
  StateKey key;
  fs::file_time_type used;
};

// A page is as recent as the latest file that builds on it, and outlasts that file.
std::vector<StateKey> oldest_first(std::vector<Found> files) {
  const auto depth = [](const Found& file) { return std::pair(file.key.page, file.key.part); };
  std::ranges::sort(files, std::greater(), depth);
  std::map<Digest, fs::file_time_type> latest;
  for (Found& file : files) {
    if (file.key.part == StatePart::Page) {
      for (const Digest& node : {file.key.after(), file.key.before}) {
        if (latest.contains(node)) file.used = std::max(file.used, latest[node]);
      }
    }
    fs::file_time_type& parent = latest.try_emplace(file.key.before, file.used).first->second;
    parent = std::max(parent, file.used);
  }
  std::ranges::stable_sort(files, std::less(), &Found::used);
  std::vector<StateKey> keys;
  keys.reserve(files.size());
  for (Found& file : files) keys.push_back(std::move(file.key));
  return keys;
}

}  // namespace

StateFolder::StateFolder(std::string path, Digest identity, MessageSink log)
    : path_(std::move(path)), identity_(identity), log_(std::move(log)) {
  try {
    make_private_folder(path_);
    const fs::path lock = fs::path(path_) / "lock";
    lock_ = std::make_unique<LockFile>(lock, [this] {
      throw InputError("another server keeps its state in {}; give each its own {}", printable_path(path_),
                       Setting::StateFolder);
    });
    fs::permissions(lock, fs::perms::owner_read | fs::perms::owner_write);
    scan();
  } catch (const fs::filesystem_error& error) {
    refuse_write(path_, error.code());
  }
  writer_ = std::thread([this] { work(); });
}

StateFolder::~StateFolder() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

void StateFolder::scan() {
  std::vector<Found> ours;
  std::multimap<fs::file_time_type, Foreign, std::greater<>> others;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const fs::path suffix = entry.path().extension();
    if (suffix == kPartialSuffix) remove_file(entry.path());
    if (suffix != kWholeSuffix || !entry.is_regular_file()) continue;
    Header header;
    std::ifstream file(entry.path(), std::ios::binary);
    const bool is_ours = read_bytes(file, &header, sizeof(header)) && header.magic == kMagic &&
                         header.version == kStateVersion && header.identity == identity_;
    const std::optional<StateKey> key = is_ours ? key_in(header) : std::nullopt;
    if (key && entry.path() == path_of(*key)) {
      ours.push_back({*key, entry.last_write_time()});
    } else {
      others.emplace(entry.last_write_time(), Foreign{entry.path(), entry.file_size()});
    }
  }
  inventory_ = oldest_first(std::move(ours));
  for (auto& [time, file] : others) {
    foreign_bytes_ += file.bytes;
    foreign_.push_back(std::move(file));
  }
}

uint64_t StateFolder::file_bytes(uint64_t state_bytes) { return sizeof(Header) + state_bytes; }

std::string StateFolder::path_of(const StateKey& key) const {
  const Digest name = header_of(key, identity_, {}).checksum;
  return fs::path(path_) / format_text("{:016x}{:016x}{}", name.high, name.low, kWholeSuffix);
}

void StateFolder::remove_oldest_foreign() {
  remove_file(foreign_.back().path);
  foreign_bytes_ -= foreign_.back().bytes;
  foreign_.pop_back();
}

void StateFolder::write(const StateKey& key, StateBytes bytes) {
  const uint64_t size = bytes->size();
  enqueue(size, [this, key, bytes = std::move(bytes)] { write_now(key, *bytes); });
}

void StateFolder::write_now(const StateKey& key, std::span<const std::byte> state) {
  std::optional<Failure> failure;
  try {
    write_file(path_of(key), header_of(key, identity_, state), state);
  } catch (const DiskFull&) {
    failure = Failure::DiskFull;
    if (reported_.insert(*failure).second) {
      log_(Message::format("the disk of {} is full, so the oldest state makes room; free some space, or lower {}",
                           printable_path(path_), Setting::CacheDisk));
    }
  } catch (const std::exception& error) {
    failure = Failure::Other;
    if (reported_.insert(*failure).second) log_(Message::format("state is not being saved: {}", message_of(error)));
  }
  const std::lock_guard lock(mutex_);
  failed_bytes_ -= failures_.erase(key) * state.size();
  if (!failure) return;
  failures_.emplace(key, *failure);
  failed_bytes_ += state.size();
}

void StateFolder::remove(const StateKey& key) {
  enqueue(0, [path = path_of(key)] { remove_file(path); });
}

bool StateFolder::busy() const {
  const std::lock_guard lock(mutex_);
  return queued_bytes_ > kMostQueuedBytes;
}

StateFolder::Failures StateFolder::take_failures() {
  const std::lock_guard lock(mutex_);
  failed_bytes_ = 0;
  return std::exchange(failures_, {});
}

bool StateFolder::has_failures() const {
  const std::lock_guard lock(mutex_);
  return !failures_.empty();
}

bool StateFolder::is_writing() const {
  const std::lock_guard lock(mutex_);
  return !tasks_.empty();
}

uint64_t StateFolder::unsettled_bytes() const {
  const std::lock_guard lock(mutex_);
  return queued_bytes_ + failed_bytes_;
}

uint64_t StateFolder::free_bytes() const {
  std::error_code error;
  const fs::space_info space = fs::space(path_, error);
  return error ? 0 : space.available;
}

StateBytes StateFolder::read(const StateKey& key, size_t size) {
  const std::string path = path_of(key);
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return tasks_.empty(); });
    file.open(path, std::ios::binary);
  }
  Header header;
  std::error_code error;
  const uint64_t stored = fs::file_size(path, error) - sizeof(header);
  std::vector<std::byte> state(error ? 0 : std::min<uint64_t>(stored, 2 * size));
  if (read_bytes(file, &header, sizeof(header)) && read_bytes(file, state.data(), state.size()) &&
      header == header_of(key, identity_, state)) {
    state.resize(size);
    return std::make_shared<const std::vector<std::byte>>(std::move(state));
  }
  log_(format_text("{} is missing or damaged; its tokens are read again", printable_path(path)));
  return nullptr;
}

void StateFolder::enqueue(uint64_t bytes, std::function<void()> task) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return bytes == 0 || queued_bytes_ <= kMostQueuedBytes; });
  queued_bytes_ += bytes;
  tasks_.emplace_back(bytes, std::move(task));
  changed_.notify_all();
}

void StateFolder::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return closing_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    const auto [bytes, task] = std::move(tasks_.front());
    lock.unlock();
    task();
    lock.lock();
    queued_bytes_ -= bytes;
    tasks_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace ridge
