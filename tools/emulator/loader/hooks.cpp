// The C library's functions that we come in front of. The labels give them their names, whatever its headers declare.

#include <dlfcn.h>
#include <drm.h>
#include <linux/mman.h>
#include <linux/sync_file.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "amdgpu/buffers.h"
#include "amdgpu/driver.h"
#include "amdgpu/files.h"
#include "amdgpu/requests.h"

#define HOOK(result, name, parameters)                                         \
  [[gnu::visibility("default")]] result hook_##name parameters __asm__(#name); \
  result hook_##name parameters

// The function behind ours. It is looked up on first use, which may come before any constructor has run.
#define NEXT(name)                                                                              \
  ([] {                                                                                         \
    static const auto next = reinterpret_cast<decltype(&hook_##name)>(dlsym(RTLD_NEXT, #name)); \
    return next;                                                                                \
  }())

namespace emulator {
namespace {

// The loader started the program, so the kernel takes the process for the loader.
const char* program() { return std::bit_cast<const char*>(getauxval(AT_EXECFN)); }

[[gnu::constructor]] void name_process() { prctl(PR_SET_NAME, basename(program())); }

}  // namespace

HOOK(int, ioctl, (int file, unsigned long request, void* argument)) {
  // Both fences have signalled, so either stands for the two.
  if (static_cast<uint32_t>(request) == SYNC_IOC_MERGE) {
    as<sync_merge_data>(argument).fence = dup(file);
    return 0;
  }
  if (_IOC_TYPE(request) != DRM_IOCTL_BASE) return NEXT(ioctl)(file, request, argument);
  const int error = answer_request(file, request, argument, [&] {
    errno = EINVAL;
    return NEXT(ioctl)(file, request, argument) == 0 ? 0 : errno;
  });
  errno = error;
  return error == 0 ? 0 : -1;
}

HOOK(void*, mmap64, (void* place, size_t bytes, int protection, int flags, int file, int64_t offset)) {
  if (!Buffers::is_offset_of_buffer(offset)) return NEXT(mmap64)(place, bytes, protection, flags, file, offset);
  return Buffers::instance().map_for_host(offset, bytes, (flags & MAP_FIXED) != 0 ? place : nullptr);
}

HOOK(void*, mmap, (void* place, size_t bytes, int protection, int flags, int file, int64_t offset)) {
  return hook_mmap64(place, bytes, protection, flags, file, offset);
}

HOOK(ssize_t, readlink, (const char* path, char* target, size_t room)) {
  if (std::strcmp(path, "/proc/self/exe") != 0) return NEXT(readlink)(Redirection(path).path(), target, room);
  return std::string_view(program()).copy(target, room);
}

HOOK(int, open, (const char* path, int flags, int mode)) { return NEXT(open)(Redirection(path).path(), flags, mode); }
HOOK(int, open64, (const char* path, int flags, int mode)) { return hook_open(path, flags, mode); }
HOOK(int, openat, (int folder, const char* path, int flags, int mode)) {
  return NEXT(openat)(folder, Redirection(path).path(), flags, mode);
}
HOOK(int, openat64, (int folder, const char* path, int flags, int mode)) {
  return hook_openat(folder, path, flags, mode);
}
HOOK(void*, fopen, (const char* path, const char* mode)) { return NEXT(fopen)(Redirection(path).path(), mode); }
HOOK(void*, fopen64, (const char* path, const char* mode)) { return hook_fopen(path, mode); }
HOOK(void*, opendir, (const char* path)) { return NEXT(opendir)(Redirection(path).path()); }
HOOK(int, access, (const char* path, int mode)) { return NEXT(access)(Redirection(path).path(), mode); }
HOOK(char*, realpath, (const char* path, char* result)) { return NEXT(realpath)(Redirection(path).path(), result); }
HOOK(int, stat, (const char* path, void* status)) { return NEXT(stat)(Redirection(path).path(), status); }
HOOK(int, stat64, (const char* path, void* status)) { return hook_stat(path, status); }
HOOK(int, lstat, (const char* path, void* status)) { return NEXT(lstat)(Redirection(path).path(), status); }
HOOK(int, lstat64, (const char* path, void* status)) { return hook_lstat(path, status); }

// Programs that were built for a glibc before 2.33 call these instead.
HOOK(int, __xstat, (int /*version*/, const char* path, void* status)) { return hook_stat(path, status); }
HOOK(int, __lxstat, (int /*version*/, const char* path, void* status)) { return hook_lstat(path, status); }

}  // namespace emulator

// For entry.cpp.
extern "C" [[gnu::visibility("default")]] void radeon_emulator_is_loaded() {}
