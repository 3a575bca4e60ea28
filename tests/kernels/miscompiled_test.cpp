// No shader has a construct that AMD's Windows driver is known to miscompile.

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "backend/vulkan/runtime/shaders.h"
#include "backend/vulkan/runtime/spirv.h"

namespace ridge::test {
namespace {

using vulkan::spirv::Opcode;
using Faults = std::set<std::string>;

constexpr auto kBitcast = static_cast<Opcode>(124);
constexpr auto kFirstSubgroupOpcode = static_cast<Opcode>(333);
constexpr auto kShuffleXor = static_cast<Opcode>(346);
constexpr auto kLastSubgroupOpcode = static_cast<Opcode>(366);

constexpr const char* kNarrowExchange = "lanes exchange numbers of under 32 bits";
constexpr const char* kNarrowUnpacking = "16 bits are unpacked into bytes";

Faults faults_of(std::span<const uint32_t> code) {
  struct Numbers {
    uint32_t bits = 0;
    uint32_t count = 0;
  };
  std::map<uint32_t, Numbers> types;
  Faults faults;
  vulkan::spirv::for_each_instruction(code, [&](Opcode opcode, std::span<const uint32_t> operands) {
    if (opcode == Opcode::TypeInt || opcode == Opcode::TypeFloat) types[operands[0]] = {operands[1], 1};
    if (opcode == Opcode::TypeVector) types[operands[0]] = {types[operands[1]].bits, operands[2]};
    if (opcode >= kFirstSubgroupOpcode && opcode <= kLastSubgroupOpcode) {
      if (const uint32_t bits = types[operands[0]].bits; bits == 8 || bits == 16) faults.insert(kNarrowExchange);
    }
    if (opcode == kBitcast && types[operands[0]].bits == 8 && types[operands[0]].count == 2)
      faults.insert(kNarrowUnpacking);
    return true;
  });
  return faults;
}

// A module whose one instruction gives a vector.
std::vector<uint32_t> module_with(Opcode opcode, Opcode number_type, uint32_t bits, uint32_t count) {
  std::vector<uint32_t> code(5);
  const auto add = [&](Opcode each, std::initializer_list<uint32_t> operands) {
    code.push_back((operands.size() + 1) << 16 | static_cast<uint32_t>(each));
    code.insert(code.end(), operands);
  };
  add(number_type, {1, bits});
  add(Opcode::TypeVector, {2, 1, count});
  add(opcode, {2, 3, 4});
  return code;
}

TEST(MiscompiledConstructs, AreRecognised) {
  EXPECT_EQ(faults_of(module_with(kShuffleXor, Opcode::TypeFloat, 16, 4)), Faults{kNarrowExchange});
  EXPECT_EQ(faults_of(module_with(kShuffleXor, Opcode::TypeFloat, 32, 4)), Faults{});
  EXPECT_EQ(faults_of(module_with(kBitcast, Opcode::TypeInt, 8, 2)), Faults{kNarrowUnpacking});
  EXPECT_EQ(faults_of(module_with(kBitcast, Opcode::TypeInt, 8, 4)), Faults{});
}

TEST(MiscompiledConstructs, AreInNoShader) {
  ASSERT_FALSE(vulkan::shaders().empty());
  for (const vulkan::Shader& shader : vulkan::shaders()) {
    EXPECT_EQ(faults_of(shader.code), Faults{}) << shader.name;
    EXPECT_EQ(faults_of(shader.fenced_code), Faults{}) << shader.name;
  }
}

}  // namespace
}  // namespace ridge::test
