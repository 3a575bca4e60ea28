#include "core/disassembler.h"

#include <dlfcn.h>

#include "core/faults.h"

namespace emulator {
namespace {

template <class Function>
Function* function_of(void* library, const char* name) {
  void* found = dlsym(library, name);
  if (found == nullptr) stop(std::string("LLVM lacks ") + name);
  return reinterpret_cast<Function*>(found);
}

}  // namespace

Disassembler::Disassembler(const std::string& llvm_library, const Target& target) {
  void* llvm = dlopen(llvm_library.c_str(), RTLD_LAZY);
  if (llvm == nullptr) stop(dlerror());
  function_of<void()>(llvm, "LLVMInitializeAMDGPUTargetInfo")();
  function_of<void()>(llvm, "LLVMInitializeAMDGPUTargetMC")();
  function_of<void()>(llvm, "LLVMInitializeAMDGPUDisassembler")();
  // With real-true16, the text says which half of a register a 16-bit operand is.
  const std::string features =
      "+wavefrontsize" + std::to_string(target.wave_size) + (target.generation() > 10 ? ",+real-true16" : "");
  using Create = void*(const char* triple, const char* chip, const char* features, void*, int, void*, void*);
  context_ = function_of<Create>(llvm, "LLVMCreateDisasmCPUFeatures")("amdgcn-mesa-mesa3d", target.chip.c_str(),
                                                                      features.c_str(), nullptr, 0, nullptr, nullptr);
  read_ = function_of<std::remove_pointer_t<decltype(read_)>>(llvm, "LLVMDisasmInstruction");
}

Disassembler::Line Disassembler::read(const uint32_t* code) const {
  std::array<char, 512> buffer{};
  const size_t bytes = read_(context_, code, 4 * kMostInstructionWords, 0, buffer.data(), buffer.size());
  if (bytes == 0) stop("unknown instruction " + hex(code[0]) + " " + hex(code[1]));
  std::string text = buffer.data();
  text.erase(0, text.find_first_not_of(" \t"));
  // LLVM remarks on operands that its own compiler would not use.
  for (size_t start = 0; (start = text.find("/*")) != std::string::npos;) {
    const size_t end = text.find("*/", start);
    text.erase(start, end == std::string::npos ? end : end + 2 - start);
  }
  return {text, static_cast<unsigned>(bytes / 4)};
}

}  // namespace emulator
