#include "hip/modules.h"

#include <algorithm>
#include <cstring>

#include "amdgpu/settings.h"
#include "hip/memory.h"
#include "hip/streams.h"

namespace emulator::hip {
namespace {

constexpr uint32_t kMostArgumentBytes = 4096;

// As the hardware's command processor reads it.
struct Descriptor {
  uint32_t shared_bytes;
  uint32_t scratch_bytes;
  uint32_t argument_bytes;
  int64_t code_offset;
  std::array<uint32_t, 5> reserved;
  uint32_t resources3;
  uint32_t resources1;
  uint32_t resources2;
  uint32_t properties;
};
static_assert(sizeof(Descriptor) == 64);

struct Function {
  static constexpr const char* kKind = "a kernel";
  KernelInfo info;
  Descriptor descriptor;
  uint64_t code;
};

struct Shape {
  Extent groups;
  Extent threads;
  uint32_t dynamic_shared_bytes;
};

// What the running kernel can read about its launch.
struct LaunchData {
  std::array<uint32_t, 16> packet;
  std::array<std::byte, kMostArgumentBytes> arguments;
};

void check_shape(const Function& function, const Shape& shape) {
  const std::string& name = function.info.name;
  uint64_t threads = 1;
  for (unsigned axis = 0; axis < 3; ++axis) {
    const uint64_t items = uint64_t{shape.groups[axis]} * shape.threads[axis];
    require(items != 0, hipErrorInvalidValue, name + " is launched with a size of 0");
    require(items <= UINT32_MAX && (axis == 0 || shape.groups[axis] <= kMostGroupsInYOrZ), hipErrorInvalidValue,
            name + " is launched with too large a grid");
    threads *= shape.threads[axis];
  }
  require(threads <= function.info.most_threads, hipErrorLaunchFailure,
          name + " takes at most " + std::to_string(function.info.most_threads) + " threads");
  require(uint64_t{function.descriptor.shared_bytes} + shape.dynamic_shared_bytes <= kMostSharedBytes,
          hipErrorInvalidValue, name + " is launched with over 64 KiB of shared memory");
}

uint64_t hidden_argument(const std::string& kind, const Shape& shape) {
  if (kind.starts_with("hidden_block_count_")) return shape.groups.at(kind.back() - 'x');
  if (kind.starts_with("hidden_group_size_")) return shape.threads.at(kind.back() - 'x');
  if (kind == "hidden_grid_dims") return 3;
  return kind == "hidden_dynamic_lds_size" ? shape.dynamic_shared_bytes : 0;
}

// `extra` has the arguments in one block, with its size. `each` has a pointer to each.
std::vector<std::byte> pack_arguments(const Function& function, const Shape& shape, void** each, void** extra) {
  require(each == nullptr || extra == nullptr, hipErrorInvalidValue, "the arguments are given twice");
  require(extra == nullptr || (extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER &&
                               extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == HIP_LAUNCH_PARAM_END),
          hipErrorInvalidValue, "the list of extras is malformed");
  std::vector<std::byte> packed(function.descriptor.argument_bytes);
  const size_t given = extra != nullptr ? *static_cast<size_t*>(extra[3]) : 0;
  const std::string mismatch = "the arguments of " + function.info.name + " are missing, or of another size";
  size_t end = 0;
  for (const Argument& argument : function.info.arguments) {
    require(argument.offset + argument.bytes <= packed.size(), hipErrorInvalidImage, mismatch);
    if (argument.kind.starts_with("hidden_")) {
      const uint64_t value = hidden_argument(argument.kind, shape);
      std::memcpy(&packed[argument.offset], &value, std::min<size_t>(argument.bytes, sizeof value));
      continue;
    }
    end = argument.offset + argument.bytes;
    require(each != nullptr || end <= given, hipErrorInvalidValue, mismatch);
    const void* value = each != nullptr ? *each++ : static_cast<std::byte*>(extra[1]) + argument.offset;
    std::memcpy(&packed[argument.offset], value, argument.bytes);
  }
  require(extra == nullptr || given == end, hipErrorInvalidValue, mismatch);
  return packed;
}

// The descriptor's properties have a bit for each thing that a kernel may want in its first scalar registers.
std::vector<uint32_t> user_data_of(const Descriptor& descriptor, const LaunchData& data) {
  constexpr uint32_t kIndexedByLane = 1 << 23;
  const auto pointer = [](const void* place) {
    const auto address = std::bit_cast<uint64_t>(place);
    return std::vector{static_cast<uint32_t>(address), static_cast<uint32_t>(address >> 32)};
  };
  const std::vector<uint32_t> offers[] = {{0, 0, UINT32_MAX, kIndexedByLane},  // the scratch buffer
                                          pointer(data.packet.data()),
                                          pointer(nullptr),  // the queue
                                          pointer(data.arguments.data()),
                                          {0, 0},  // the dispatch's number
                                          {0, 0},  // the base of flat scratch
                                          {descriptor.scratch_bytes}};
  std::vector<uint32_t> words;
  for (unsigned bit = 0; bit < std::size(offers); ++bit) {
    if ((descriptor.properties >> bit & 1) != 0) words.insert(words.end(), offers[bit].begin(), offers[bit].end());
  }
  // The workgroup's ids follow all the user registers, and on RDNA3 LLVM asks for more than it needs.
  words.resize(descriptor.resources2 >> 1 & 31);
  return words;
}

void run(Dispatcher& dispatcher, const Order& order, const Function& function, const Shape& shape,
         const std::vector<std::byte>& arguments) {
  constexpr uint32_t kSharedUnit = 512;
  constexpr uint32_t kWave32 = 1 << 10;
  static auto* const data = static_cast<LaunchData*>(the<Memory>().allocate(sizeof(LaunchData), Memory::Kind::Runtime));
  const Descriptor& descriptor = function.descriptor;
  const auto& [groups, threads, dynamic_shared_bytes] = shape;
  const uint32_t shared_bytes = descriptor.shared_bytes + dynamic_shared_bytes;
  data->packet = {3 << 16,
                  threads[0] | threads[1] << 16,
                  threads[2],
                  groups[0] * threads[0],
                  groups[1] * threads[1],
                  groups[2] * threads[2],
                  descriptor.scratch_bytes,
                  shared_bytes};
  std::ranges::copy(arguments, data->arguments.begin());
  const std::vector<uint32_t> user_data = user_data_of(descriptor, *data);
  const uint32_t shared_units = (shared_bytes + kSharedUnit - 1) / kSharedUnit;
  dispatcher.dispatch(
      {.name = function.info.name,
       .code = function.code,
       .wave_size = (descriptor.properties & kWave32) != 0 ? 32U : 64U,
       .resources = {descriptor.resources1, descriptor.resources2 | shared_units << 15, descriptor.resources3},
       .user_data = user_data,
       .threads = threads,
       .end_group = groups,
       .order = order});
}

}  // namespace

HIP_CALL hipModuleLoadData(hipModule_t* module, const void* image) {
  return call([&] {
    require(image != nullptr, hipErrorInvalidValue);
    const CodeObject object = read_code_object(image, setting("CHIP"));
    Module loaded{static_cast<std::byte*>(the<Memory>().allocate(object.memory.size(), Memory::Kind::Runtime))};
    std::ranges::copy(object.memory, loaded.memory);
    for (const KernelInfo& kernel : object.kernels) {
      Function function{kernel};
      std::memcpy(&function.descriptor, loaded.memory + kernel.descriptor, sizeof(Descriptor));
      if (function.descriptor.argument_bytes > kMostArgumentBytes) stop(kernel.name + " has over 4 KiB of arguments");
      function.code = std::bit_cast<uint64_t>(loaded.memory + kernel.descriptor) + function.descriptor.code_offset;
      handles<Function>().add(&loaded.functions.emplace_back(kernel.name, nullptr).second, function);
    }
    handles<Module>().add(module, loaded);
  });
}

// It does not wait, so a kernel that has yet to run is a fault.
HIP_CALL hipModuleUnload(hipModule_t module) {
  return call([&] {
    const Module& loaded = handles<Module>().at(module);
    for (const auto& [name, function] : loaded.functions) handles<Function>().remove(function);
    the<Memory>().free(loaded.memory, Memory::Kind::Runtime);
    handles<Module>().remove(module);
  });
}

HIP_CALL hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* kname) {
  return call([&] {
    const auto& functions = handles<Module>().at(module).functions;
    const auto found = std::ranges::find_if(functions, [&](const auto& entry) { return entry.first == kname; });
    require(found != functions.end(), hipErrorNotFound);
    *function = found->second;
  });
}

HIP_CALL hipFuncGetAttribute(int* value, hipFunction_attribute attrib, hipFunction_t hfunc) {
  return call([&] {
    const Function& function = handles<Function>().at(hfunc);
    const std::map<hipFunction_attribute, uint32_t> values{
        {HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.info.most_threads},
        {HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.descriptor.shared_bytes},
        {HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function.descriptor.scratch_bytes},
        {HIP_FUNC_ATTRIBUTE_NUM_REGS, function.info.registers},
        {HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kMostSharedBytes - function.descriptor.shared_bytes}};
    if (!values.contains(attrib)) stop("unknown attribute of a kernel, " + std::to_string(attrib));
    *value = static_cast<int>(values.at(attrib));
  });
}

HIP_CALL hipModuleLaunchKernel(hipFunction_t f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                               unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes,
                               hipStream_t stream, void** kernelParams, void** extra) {
  return call([&] {
    const Function& function = handles<Function>().at(f);
    const Shape shape{{gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, sharedMemBytes};
    check_shape(function, shape);
    stream_of(stream).add([f, shape, arguments = pack_arguments(function, shape, kernelParams, extra)](
                              Dispatcher& dispatcher, const Order& order) {
      run(dispatcher, order, handles<Function>().at(f), shape, arguments);
    });
  });
}

}  // namespace emulator::hip
