#include "engine/cache/cache_ram.h"

namespace ridge {

CacheRam::Copy::~Copy() {
  const std::lock_guard lock(ram_->mutex_);
  ram_->displace(*this);
}

StateBytes CacheRam::Copy::bytes() const {
  const std::lock_guard lock(ram_->mutex_);
  return bytes_;
}

void CacheRam::Copy::fill(StateBytes bytes) {
  const std::lock_guard lock(ram_->mutex_);
  if (ram_->by_use_.contains({used_, this})) bytes_ = std::move(bytes);
}

void CacheRam::Copy::rank(uint64_t used) {
  const std::lock_guard lock(ram_->mutex_);
  if (ram_->by_use_.erase({used_, this}) > 0) ram_->by_use_.emplace(used, this);
  used_ = used;
}

uint64_t CacheRam::limit() const {
  const std::lock_guard lock(mutex_);
  return limit_;
}

uint64_t CacheRam::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

void CacheRam::set_limit(uint64_t limit) {
  const std::lock_guard lock(mutex_);
  limit_ = limit;
  shrink_to(limit, UINT64_MAX);
}

std::shared_ptr<CacheRam::Copy> CacheRam::reserve(uint64_t size, uint64_t used, uint64_t spared) {
  // Made before the lock is taken, which its destructor needs.
  std::shared_ptr<Copy> copy(new Copy(shared_from_this(), size, used));
  const std::lock_guard lock(mutex_);
  if (size > limit_ || !shrink_to(limit_ - size, spared)) return nullptr;
  by_use_.emplace(used, copy.get());
  bytes_ += size;
  return copy;
}

bool CacheRam::shrink_to(uint64_t bytes, uint64_t spared) {
  while (bytes_ > bytes && by_use_.begin()->first < spared) displace(*by_use_.begin()->second);
  return bytes_ <= bytes;
}

void CacheRam::displace(Copy& copy) {
  if (by_use_.erase({copy.used_, &copy}) > 0) bytes_ -= copy.size_;
  copy.bytes_ = nullptr;
}

}  // namespace ridge
