// The runtime's one device, its errors, and the search for leaks at the end.

#include <cstdio>

#include "amdgpu/machine.h"
#include "amdgpu/settings.h"
#include "hip/memory.h"
#include "hip/modules.h"
#include "hip/streams.h"

namespace emulator::hip {
namespace {

hipDeviceProp_t properties_of(int device) {
  require(device == 0, hipErrorInvalidDevice);
  const std::string chip = setting("CHIP");
  hipDeviceProp_t all{};
  setting("NAME").copy(all.name, sizeof all.name - 1);
  chip.copy(all.gcnArchName, sizeof all.gcnArchName - 1);
  all.major = std::stoi(chip.substr(3, 2));
  all.minor = chip[5] - '0';
  all.totalGlobalMem = Memory::total_bytes();
  all.sharedMemPerBlock = all.sharedMemPerBlockOptin = all.maxSharedMemoryPerMultiProcessor = kMostSharedBytes;
  all.warpSize = 32;
  all.maxThreadsPerBlock = all.maxThreadsDim[0] = all.maxThreadsDim[1] = all.maxThreadsDim[2] = kMostThreads;
  all.maxThreadsPerMultiProcessor = 2 * kMostThreads;
  all.maxGridSize[0] = INT32_MAX;
  all.maxGridSize[1] = all.maxGridSize[2] = kMostGroupsInYOrZ;
  all.multiProcessorCount = std::stoi(setting("PROCESSORS"));  // on RDNA it counts pairs of compute units
  all.integrated = static_cast<int>(chip == "gfx1151");
  all.canMapHostMemory = all.unifiedAddressing = all.concurrentKernels = 1;
  all.pciBusID = std::stoi(std::string(kPciAddress.substr(5, 2)), nullptr, 16);
  return all;
}

void give_text(const std::string& text, char* room, int size, int device) {
  require(device == 0, hipErrorInvalidDevice);
  require(room != nullptr && size > 0, hipErrorInvalidValue);
  std::snprintf(room, size, "%s", text.c_str());
}

// A program that still has a stream has not tried to clean up.
[[gnu::destructor]] void find_leaks() {
  if (!handles<Stream>().all().empty() || !handles<Stream>().was_used()) return;
  const std::pair<const char*, size_t> left[] = {{"device buffers", the<Memory>().count(Memory::Kind::Device)},
                                                 {"pinned buffers", the<Memory>().count(Memory::Kind::Pinned)},
                                                 {"modules", handles<Module>().all().size()},
                                                 {"events", handles<Event>().all().size()},
                                                 {"graphs", handles<Graph>().all().size()},
                                                 {"executable graphs", handles<ExecutableGraph>().all().size()}};
  for (const auto& [kind, count] : left) {
    if (count == 0) continue;
    std::fflush(stdout);
    stop("leak: the program destroyed its streams, but not " + std::to_string(count) + " of its " + kind);
  }
}

}  // namespace

void require(bool condition, hipError_t error, const std::string& cause) {
  if (condition) return;
  if (!cause.empty()) std::fprintf(stderr, "emulator: %s\n", cause.c_str());
  throw Refusal{error};
}

HIP_CALL hipInit(unsigned flags) { return flags == 0 ? hipSuccess : hipErrorInvalidValue; }

HIP_CALL hipRuntimeGetVersion(int* runtimeVersion) {
  *runtimeVersion = HIP_VERSION;
  return hipSuccess;
}

extern "C" [[gnu::visibility("default")]] const char* hipGetErrorString(hipError_t hipError) {
  switch (hipError) {
    case hipSuccess:
      return "no error";
    case hipErrorInvalidValue:
      return "invalid argument";
    case hipErrorOutOfMemory:
      return "out of memory";
    case hipErrorInvalidDevice:
      return "invalid device ordinal";
    case hipErrorNotFound:
      return "named symbol not found";
    case hipErrorNotReady:
      return "device not ready";
    default:
      return "the emulator refused the call";
  }
}

HIP_CALL hipGetDeviceCount(int* count) {
  *count = 1;
  return hipSuccess;
}

HIP_CALL hipSetDevice(int deviceId) { return deviceId == 0 ? hipSuccess : hipErrorInvalidDevice; }

HIP_CALL hipDeviceGetName(char* name, int len, hipDevice_t device) {
  return call([&] { give_text(setting("NAME"), name, len, device); });
}

HIP_CALL hipDeviceGetPCIBusId(char* pciBusId, int len, int device) {
  return call([&] { give_text(std::string(kPciAddress), pciBusId, len, device); });
}

// The header makes this hipGetDevicePropertiesR0600.
HIP_CALL hipGetDeviceProperties(hipDeviceProp_t* prop, int deviceId) {
  return call([&] { *prop = properties_of(deviceId); });
}

HIP_CALL hipDeviceGetAttribute(int* pi, hipDeviceAttribute_t attr, int deviceId) {
  return call([&] {
    const hipDeviceProp_t all = properties_of(deviceId);
    const std::map<hipDeviceAttribute_t, int> values{{hipDeviceAttributeCanMapHostMemory, all.canMapHostMemory},
                                                     {hipDeviceAttributeComputeCapabilityMajor, all.major},
                                                     {hipDeviceAttributeComputeCapabilityMinor, all.minor},
                                                     {hipDeviceAttributeIntegrated, all.integrated},
                                                     {hipDeviceAttributeMaxGridDimX, all.maxGridSize[0]},
                                                     {hipDeviceAttributeMaxGridDimY, all.maxGridSize[1]},
                                                     {hipDeviceAttributeMaxGridDimZ, all.maxGridSize[2]},
                                                     {hipDeviceAttributeMaxSharedMemoryPerBlock, kMostSharedBytes},
                                                     {hipDeviceAttributeSharedMemPerBlockOptin, kMostSharedBytes},
                                                     {hipDeviceAttributeMaxThreadsPerBlock, all.maxThreadsPerBlock},
                                                     {hipDeviceAttributeMultiprocessorCount, all.multiProcessorCount},
                                                     {hipDeviceAttributeWarpSize, all.warpSize}};
    if (!values.contains(attr)) stop("unknown attribute of a device, " + std::to_string(attr));
    *pi = values.at(attr);
  });
}

}  // namespace emulator::hip
