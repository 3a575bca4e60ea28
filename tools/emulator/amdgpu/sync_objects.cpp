#include "amdgpu/sync_objects.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "amdgpu/requests.h"

namespace emulator {
namespace {

template <class Request>
std::span<const uint32_t> handles_of(const Request& request) {
  return array_at<const uint32_t>(request.handles, request.count_handles);
}

}  // namespace

SyncObjects& SyncObjects::instance() {
  static auto* const objects = new SyncObjects;
  return *objects;
}

void SyncObjects::signal(uint32_t handle, uint64_t point) {
  const std::lock_guard lock(mutex_);
  reach(handle, point);
}

void SyncObjects::reach(uint32_t handle, uint64_t point) {
  Object& object = objects_[handle];
  object = {true, std::max(object.point, point)};
  changed_.notify_all();
}

template <class Request>
int SyncObjects::wait(Request& request, const uint64_t* points) {
  const auto is_over = [&] {
    uint32_t reached = 0;
    for (uint32_t i = request.count_handles; i-- > 0;) {
      const Object& object = objects_[handles_of(request)[i]];
      if (!object.signalled || (points != nullptr && object.point < points[i])) continue;
      request.first_signaled = i;
      ++reached;
    }
    return reached >= ((request.flags & DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL) != 0 ? request.count_handles : 1);
  };
  const std::chrono::steady_clock::time_point deadline{std::chrono::nanoseconds(request.timeout_nsec)};
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, is_over) ? 0 : ETIME;
}

std::optional<int> SyncObjects::answer(unsigned number, void* argument) {
  if (number == _IOC_NR(DRM_IOCTL_SYNCOBJ_WAIT)) return wait(as<drm_syncobj_wait>(argument), nullptr);
  if (number == _IOC_NR(DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT)) {
    auto& request = as<drm_syncobj_timeline_wait>(argument);
    return wait(request, std::bit_cast<const uint64_t*>(request.points));
  }
  const std::lock_guard lock(mutex_);
  const auto& timelines = as<drm_syncobj_timeline_array>(argument);
  const auto point = [&](size_t i) -> uint64_t& {
    return array_at<uint64_t>(timelines.points, timelines.count_handles)[i];
  };
  switch (number) {
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_CREATE): {
      auto& request = as<drm_syncobj_create>(argument);
      objects_[request.handle = ++last_handle_] = {(request.flags & DRM_SYNCOBJ_CREATE_SIGNALED) != 0};
      return 0;
    }
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_DESTROY):
      objects_.erase(as<drm_syncobj_destroy>(argument).handle);
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_RESET):
      for (const uint32_t handle : handles_of(as<drm_syncobj_array>(argument))) objects_[handle] = {};
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_SIGNAL):
      for (const uint32_t handle : handles_of(as<drm_syncobj_array>(argument))) reach(handle, 0);
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL):
      for (size_t i = 0; i < timelines.count_handles; ++i) reach(handles_of(timelines)[i], point(i));
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_QUERY):
      for (size_t i = 0; i < timelines.count_handles; ++i) point(i) = objects_[handles_of(timelines)[i]].point;
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_TRANSFER):
      reach(as<drm_syncobj_transfer>(argument).dst_handle, as<drm_syncobj_transfer>(argument).dst_point);
      return 0;
    // Any file will do for a fence that has signalled.
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD):
      as<drm_syncobj_handle>(argument).fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE):
      if ((as<drm_syncobj_handle>(argument).flags & DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE) == 0)
        return EINVAL;
      reach(as<drm_syncobj_handle>(argument).handle, 0);
      return 0;
    default:
      return std::nullopt;
  }
}

}  // namespace emulator
