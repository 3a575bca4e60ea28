#include "engine/cache/state_folder.h"

#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <utility>

#include "base/append_file.h"
#include "base/error.h"
#include "base/printable.h"
#include "base/setting.h"
#include "base/write_time.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kStateVersion = 1;  // of the header; the identity covers the layout of the state
constexpr std::array<char, 8> kMagic{'R', 'I', 'D', 'G', 'E', 'S', 'T', 'A'};
constexpr uint64_t kMostDraftStateBytes = uint64_t{1} << 30;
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
  const fs::path partial = fs::path(path).replace_extension(kPartialStateSuffix);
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

StateFolder::StateFolder(std::shared_ptr<StateDirectory> directory, Digest identity, MessageSink log)
    : directory_(std::move(directory)), identity_(identity), log_(std::move(log)) {
  try {
    scan();
  } catch (const fs::filesystem_error& error) {
    refuse_write(directory_->path(), error.code());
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
  for (const fs::directory_entry& entry : fs::directory_iterator(directory_->path())) {
    if (!directory_->holds(entry.path().filename().string())) continue;
    Header header;
    std::ifstream file(entry.path(), std::ios::binary);
    const bool is_ours = read_bytes(file, &header, sizeof(header)) && header.magic == kMagic &&
                         header.version == kStateVersion && header.identity == identity_;
    const std::optional<StateKey> key = is_ours ? key_in(header) : std::nullopt;
    if (key && entry.path() == path_of(*key)) ours.push_back({*key, write_time(entry)});
  }
  inventory_ = oldest_first(std::move(ours));
}

uint64_t StateFolder::file_bytes(uint64_t state_bytes) { return sizeof(Header) + state_bytes; }

std::string StateFolder::name_of(const StateKey& key) const {
  const Digest name = header_of(key, identity_, {}).checksum;
  return format_text("{:016x}{:016x}{}", name.high, name.low, kWholeStateSuffix);
}

void StateFolder::write(const StateKey& key, StateBytes bytes, const DraftStateFormat& drafts) {
  const uint64_t size = bytes->size();
  directory_->enter(name_of(key), file_bytes(size + drafts.trailer_bytes(key.part)));
  enqueue(size, [this, key, drafts, bytes = std::move(bytes)] { write_now(key, *bytes, drafts); });
}

void StateFolder::write_now(const StateKey& key, std::span<const std::byte> state, const DraftStateFormat& drafts) {
  std::optional<Failure> failure;
  try {
    const bool is_marked = drafts.trailer_bytes(key.part) > 0;
    const std::vector<std::byte> marked = is_marked ? drafts.with_trailer(key.part, state) : std::vector<std::byte>();
    const std::span<const std::byte> saved = is_marked ? marked : state;
    write_file(path_of(key), header_of(key, identity_, saved), saved);
  } catch (const DiskFull&) {
    failure = Failure::DiskFull;
    if (reported_.insert(*failure).second) {
      log_(Message::format("the disk of {} is full, so the oldest state makes room; free some space, or lower {}",
                           printable_path(directory_->path()), Setting::CacheDisk));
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
  directory_->strike(name_of(key));
  enqueue(0, [path = path_of(key)] { remove_file(path); });
}

bool StateFolder::busy() const {
  const std::lock_guard lock(mutex_);
  return queued_bytes_ > kMostQueuedBytes;
}

StateFolder::Failures StateFolder::take_failures() {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, failure] : failures_) directory_->strike(name_of(key));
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
  const fs::space_info space = fs::space(directory_->path(), error);
  return error ? 0 : space.available;
}

StateBytes StateFolder::read(const StateKey& key, size_t size, const DraftStateFormat& drafts) {
  if (!holds(key)) return nullptr;
  const fs::path path = path_of(key);
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return tasks_.empty(); });
    file.open(path, std::ios::binary);
  }
  Header header;
  std::error_code error;
  const uint64_t stored = fs::file_size(path, error) - sizeof(header);
  std::vector<std::byte> state(error ? 0 : std::min<uint64_t>(stored, size + kMostDraftStateBytes));
  if (read_bytes(file, &header, sizeof(header)) && read_bytes(file, state.data(), state.size()) &&
      header == header_of(key, identity_, state)) {
    drafts.adapt(key.part, state, size);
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
