#pragma once

// The part of the HIP runtime's interface that Ridge calls. The build needs none of its headers, and a test holds these
// declarations against them.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace ridge::hip {

using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using GraphHandle = struct OpaqueGraph*;
using ExecutableHandle = struct OpaqueExecutable*;

enum class Status : uint32_t {
  Success = 0,
  OutOfMemory = 2,
  NoDevice = 100,
  NotReady = 600,
  IllegalAddress = 700,
  LaunchTimeOut = 702,
  LaunchFailure = 719,
};

enum class CopyKind : uint32_t { Default = 4 };
enum class CaptureMode : uint32_t { Relaxed = 2 };
enum class FunctionAttribute : uint32_t { SharedSizeBytes = 1, LocalSizeBytes = 3, NumRegs = 4 };

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kHostMallocMapped = 2;
inline constexpr unsigned kHostMallocCoherent = 0x40000000;

// hipDeviceProp_tR0600, which has stayed the same since version 6.0.
struct alignas(8) DeviceProperties {
  std::array<char, 256> name;
  std::array<std::byte, 16> unused_before_luid;
  uint64_t luid;
  std::array<std::byte, 116> unused_before_integrated;
  int integrated;
  std::array<std::byte, 760> unused_before_architecture;
  std::array<char, 256> architecture;  // such as "gfx1030:xnack-"
  std::array<std::byte, 56> unused_at_end;
};

// X(name, parameters...); each returns a Status.
#define RIDGE_HIP_FUNCTIONS(X)                                                                                   \
  X(hipDeviceGetPCIBusId, char*, int, int)                                                                       \
  X(hipEventCreateWithFlags, EventHandle*, unsigned)                                                             \
  X(hipEventDestroy, EventHandle)                                                                                \
  X(hipEventElapsedTime, float*, EventHandle, EventHandle)                                                       \
  X(hipEventQuery, EventHandle)                                                                                  \
  X(hipEventRecord, EventHandle, StreamHandle)                                                                   \
  X(hipEventSynchronize, EventHandle)                                                                            \
  X(hipFree, void*)                                                                                              \
  X(hipFuncGetAttribute, int*, FunctionAttribute, FunctionHandle)                                                \
  X(hipGetDeviceCount, int*)                                                                                     \
  X(hipGetDevicePropertiesR0600, DeviceProperties*, int)                                                         \
  X(hipGraphDestroy, GraphHandle)                                                                                \
  X(hipGraphExecDestroy, ExecutableHandle)                                                                       \
  X(hipGraphInstantiateWithFlags, ExecutableHandle*, GraphHandle, unsigned long long)                            \
  X(hipGraphLaunch, ExecutableHandle, StreamHandle)                                                              \
  X(hipHostFree, void*)                                                                                          \
  X(hipHostMalloc, void**, size_t, unsigned)                                                                     \
  X(hipInit, unsigned)                                                                                           \
  X(hipMalloc, void**, size_t)                                                                                   \
  X(hipMemGetInfo, size_t*, size_t*)                                                                             \
  X(hipMemcpyAsync, void*, const void*, size_t, CopyKind, StreamHandle)                                          \
  X(hipMemsetD32Async, void*, int, size_t, StreamHandle)                                                         \
  X(hipModuleGetFunction, FunctionHandle*, ModuleHandle, const char*)                                            \
  X(hipModuleLaunchKernel, FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    StreamHandle, void**, void**)                                                                                \
  X(hipModuleLoadData, ModuleHandle*, const void*)                                                               \
  X(hipModuleUnload, ModuleHandle)                                                                               \
  X(hipRuntimeGetVersion, int*)                                                                                  \
  X(hipSetDevice, int)                                                                                           \
  X(hipStreamBeginCapture, StreamHandle, CaptureMode)                                                            \
  X(hipStreamCreateWithFlags, StreamHandle*, unsigned)                                                           \
  X(hipStreamDestroy, StreamHandle)                                                                              \
  X(hipStreamEndCapture, StreamHandle, GraphHandle*)                                                             \
  X(hipStreamSynchronize, StreamHandle)                                                                          \
  X(hipStreamWaitEvent, StreamHandle, EventHandle, unsigned)

struct Api {
#define RIDGE_DECLARE(name, ...) Status (*name)(__VA_ARGS__) = nullptr;
  RIDGE_HIP_FUNCTIONS(RIDGE_DECLARE)
#undef RIDGE_DECLARE
  const char* (*hipGetErrorString)(Status) = nullptr;
  std::string version;
};

// Opens the runtime on the first call. Throws InputError if there is none, or if it is too old.
const Api& api();

// Throws unless `status` is a success. `action` completes "could not ...".
void check(Status status, std::string_view action);

// One of the runtime's objects, with the function that destroys it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Status (*)(Handle)>;

}  // namespace ridge::hip
