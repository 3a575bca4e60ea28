// Compiles only if Ridge's declarations of the HIP runtime agree with AMD's.

#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>

#include <type_traits>

#include "backend/hip/runtime/api.h"

using namespace ridge::hip;

// AMD's name for one of Ridge's types.
template <class Ours>
struct Theirs : std::type_identity<Ours> {};

template <class Ours>
using TheirsFor = typename Theirs<Ours>::type;

template <class Ours>
struct Theirs<Ours*> : std::type_identity<TheirsFor<Ours>*> {};

template <class Result, class... Parameters>
struct Theirs<Result(Parameters...)> : std::type_identity<TheirsFor<Result>(TheirsFor<Parameters>...)> {};

#define SAME_TYPE(ours, theirs)                        \
  template <>                                          \
  struct Theirs<ours> : std::type_identity<theirs> {}; \
  static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs))

SAME_TYPE(StreamHandle, hipStream_t);
SAME_TYPE(EventHandle, hipEvent_t);
SAME_TYPE(ModuleHandle, hipModule_t);
SAME_TYPE(FunctionHandle, hipFunction_t);
SAME_TYPE(GraphHandle, hipGraph_t);
SAME_TYPE(ExecutableHandle, hipGraphExec_t);
SAME_TYPE(Status, hipError_t);
SAME_TYPE(CopyKind, hipMemcpyKind);
SAME_TYPE(CaptureMode, hipStreamCaptureMode);
SAME_TYPE(FunctionAttribute, hipFunction_attribute);
SAME_TYPE(DeviceProperties, hipDeviceProp_tR0600);

#define SAME_CALL(name, ...) static_assert(std::is_same_v<TheirsFor<decltype(Api::name)>, decltype(&::name)>);
RIDGE_HIP_FUNCTIONS(SAME_CALL)
SAME_CALL(hipGetErrorString)

#define SAME_VALUE(ours, theirs) static_assert(static_cast<int64_t>(ours) == (theirs))
SAME_VALUE(Status::Success, hipSuccess);
SAME_VALUE(Status::OutOfMemory, hipErrorOutOfMemory);
SAME_VALUE(Status::NoDevice, hipErrorNoDevice);
SAME_VALUE(Status::NotReady, hipErrorNotReady);
SAME_VALUE(Status::IllegalAddress, hipErrorIllegalAddress);
SAME_VALUE(Status::LaunchTimeOut, hipErrorLaunchTimeOut);
SAME_VALUE(Status::LaunchFailure, hipErrorLaunchFailure);
SAME_VALUE(CopyKind::Default, hipMemcpyDefault);
SAME_VALUE(CaptureMode::Relaxed, hipStreamCaptureModeRelaxed);
SAME_VALUE(FunctionAttribute::SharedSizeBytes, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
SAME_VALUE(FunctionAttribute::LocalSizeBytes, HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
SAME_VALUE(FunctionAttribute::NumRegs, HIP_FUNC_ATTRIBUTE_NUM_REGS);
SAME_VALUE(kStreamNonBlocking, hipStreamNonBlocking);
SAME_VALUE(kEventDisableTiming, hipEventDisableTiming);
SAME_VALUE(kHostMallocMapped, hipHostMallocMapped);
SAME_VALUE(kHostMallocCoherent, hipHostMallocCoherent);

#define SAME_FIELD(ours, theirs)                                                              \
  static_assert(offsetof(DeviceProperties, ours) == offsetof(hipDeviceProp_tR0600, theirs) && \
                sizeof(DeviceProperties::ours) == sizeof(hipDeviceProp_tR0600::theirs))
SAME_FIELD(name, name);
SAME_FIELD(luid, luid);
SAME_FIELD(integrated, integrated);
SAME_FIELD(architecture, gcnArchName);
