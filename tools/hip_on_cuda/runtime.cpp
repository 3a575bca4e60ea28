// A HIP runtime that forwards Ridge's calls to NVIDIA's driver, so that the HIP back end can be measured on such a
// card. The two interfaces have the same status codes and, but for host memory, the same flags.

#include <dlfcn.h>

#include <cstdio>
#include <map>
#include <mutex>

#include "backend/hip/runtime/api.h"

namespace ridge::hip {
namespace {

constexpr int kVersion = 70'000'000;
constexpr int kMajorCapability = 75;
constexpr int kMinorCapability = 76;
constexpr unsigned kHostDeviceMap = 2;

void* driver_function(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver == nullptr ? nullptr : dlsym(driver, name);
}

template <class... Arguments>
Status call(void* function, Arguments... arguments) {
  return function == nullptr ? Status::NoDevice : reinterpret_cast<Status (*)(Arguments...)>(function)(arguments...);
}

#define CUDA(name, ...)                                    \
  call(                                                    \
      [] {                                                 \
        static void* const found = driver_function(#name); \
        return found;                                      \
      }(),                                                 \
      __VA_ARGS__)

thread_local int current_device = -1;

Status use_device(int ordinal) {
  if (ordinal == current_device) return Status::Success;
  static std::mutex mutex;
  static std::map<int, void*> contexts;
  const std::scoped_lock lock(mutex);
  void*& context = contexts[ordinal];
  Status status = context == nullptr ? CUDA(cuDevicePrimaryCtxRetain, &context, ordinal) : Status::Success;
  if (status == Status::Success) status = CUDA(cuCtxSetCurrent, context);
  if (status == Status::Success) current_device = ordinal;
  return status;
}

// In HIP, a thread that has chosen no device has the first.
#define FORWARD(name, ...) (use_device(current_device < 0 ? 0 : current_device), CUDA(name, __VA_ARGS__))

}  // namespace

extern "C" {

#define RIDGE_DECLARE(name, ...) Status name(__VA_ARGS__);
RIDGE_HIP_FUNCTIONS(RIDGE_DECLARE)

Status hipInit(unsigned flags) { return CUDA(cuInit, flags); }
Status hipGetDeviceCount(int* count) { return CUDA(cuDeviceGetCount, count); }
Status hipSetDevice(int ordinal) { return use_device(ordinal); }
Status hipDeviceGetPCIBusId(char* text, int size, int ordinal) {
  return CUDA(cuDeviceGetPCIBusId, text, size, ordinal);
}

Status hipRuntimeGetVersion(int* version) {
  *version = kVersion;
  return Status::Success;
}

const char* hipGetErrorString(Status status) {
  const char* text = nullptr;
  CUDA(cuGetErrorString, status, &text);
  return text != nullptr ? text : "NVIDIA's driver gives no reason";
}

Status hipGetDevicePropertiesR0600(DeviceProperties* properties, int ordinal) {
  *properties = {};
  int major = 0;
  int minor = 0;
  CUDA(cuDeviceGetAttribute, &major, kMajorCapability, ordinal);
  CUDA(cuDeviceGetAttribute, &minor, kMinorCapability, ordinal);
  std::snprintf(properties->architecture.data(), properties->architecture.size(), "sm_%d%d", major, minor);
  return CUDA(cuDeviceGetName, properties->name.data(), static_cast<int>(properties->name.size()), ordinal);
}

Status hipMemGetInfo(size_t* unused, size_t* size) { return FORWARD(cuMemGetInfo_v2, unused, size); }
Status hipMalloc(void** address, size_t bytes) { return FORWARD(cuMemAlloc_v2, address, bytes); }
Status hipFree(void* address) { return FORWARD(cuMemFree_v2, address); }
Status hipHostFree(void* address) { return FORWARD(cuMemFreeHost, address); }
Status hipHostMalloc(void** address, size_t bytes, unsigned /*flags*/) {
  return FORWARD(cuMemHostAlloc, address, bytes, kHostDeviceMap);
}
Status hipMemcpyAsync(void* to, const void* from, size_t bytes, CopyKind /*kind*/, StreamHandle stream) {
  return FORWARD(cuMemcpyAsync, to, from, bytes, stream);
}
Status hipMemsetD32Async(void* to, int word, size_t count, StreamHandle stream) {
  return FORWARD(cuMemsetD32Async, to, word, count, stream);
}

Status hipStreamCreateWithFlags(StreamHandle* stream, unsigned flags) { return FORWARD(cuStreamCreate, stream, flags); }
Status hipStreamDestroy(StreamHandle stream) { return FORWARD(cuStreamDestroy_v2, stream); }
Status hipStreamSynchronize(StreamHandle stream) { return FORWARD(cuStreamSynchronize, stream); }
Status hipStreamWaitEvent(StreamHandle stream, EventHandle event, unsigned flags) {
  return FORWARD(cuStreamWaitEvent, stream, event, flags);
}

Status hipEventCreateWithFlags(EventHandle* event, unsigned flags) { return FORWARD(cuEventCreate, event, flags); }
Status hipEventDestroy(EventHandle event) { return FORWARD(cuEventDestroy_v2, event); }
Status hipEventRecord(EventHandle event, StreamHandle stream) { return FORWARD(cuEventRecord, event, stream); }
Status hipEventQuery(EventHandle event) { return FORWARD(cuEventQuery, event); }
Status hipEventSynchronize(EventHandle event) { return FORWARD(cuEventSynchronize, event); }
Status hipEventElapsedTime(float* milliseconds, EventHandle start, EventHandle stop) {
  return FORWARD(cuEventElapsedTime, milliseconds, start, stop);
}

Status hipModuleLoadData(ModuleHandle* module, const void* image) { return FORWARD(cuModuleLoadData, module, image); }
Status hipModuleUnload(ModuleHandle module) { return FORWARD(cuModuleUnload, module); }
Status hipModuleGetFunction(FunctionHandle* function, ModuleHandle module, const char* name) {
  return FORWARD(cuModuleGetFunction, function, module, name);
}
Status hipFuncGetAttribute(int* value, FunctionAttribute attribute, FunctionHandle function) {
  return FORWARD(cuFuncGetAttribute, value, attribute, function);
}
Status hipModuleLaunchKernel(FunctionHandle function, unsigned groups_x, unsigned groups_y, unsigned groups_z,
                             unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                             StreamHandle stream, void** arguments, void** extra) {
  return FORWARD(cuLaunchKernel, function, groups_x, groups_y, groups_z, threads_x, threads_y, threads_z, shared_bytes,
                 stream, arguments, extra);
}

Status hipStreamBeginCapture(StreamHandle stream, CaptureMode mode) {
  return FORWARD(cuStreamBeginCapture_v2, stream, mode);
}
Status hipStreamEndCapture(StreamHandle stream, GraphHandle* graph) {
  return FORWARD(cuStreamEndCapture, stream, graph);
}
Status hipGraphDestroy(GraphHandle graph) { return FORWARD(cuGraphDestroy, graph); }
Status hipGraphInstantiateWithFlags(ExecutableHandle* executable, GraphHandle graph, unsigned long long flags) {
  return FORWARD(cuGraphInstantiateWithFlags, executable, graph, flags);
}
Status hipGraphExecDestroy(ExecutableHandle executable) { return FORWARD(cuGraphExecDestroy, executable); }
Status hipGraphLaunch(ExecutableHandle executable, StreamHandle stream) {
  return FORWARD(cuGraphLaunch, executable, stream);
}
}

}  // namespace ridge::hip
