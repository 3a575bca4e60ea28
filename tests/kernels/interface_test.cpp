// Holds every shader's SPIR-V against its struct in backend/gpu/params/, as the C++ compiler lays that out.

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "backend/vulkan/runtime/shaders.h"
#include "backend/vulkan/runtime/spirv.h"
#include "base/error.h"
#include "kernels/reflection.h"
#include "params/all_headers.h"

namespace ridge::test {
namespace {

namespace params = gpu::params;
namespace spirv = vulkan::spirv;
using vulkan::Shader;

// In a push constant a bool is a uint.
template <class Type>
std::string type_name(const std::string& kind) {
  if (std::is_same_v<Type, params::In>) return "read";
  if (std::is_same_v<Type, params::Out>) return "write";
  if (std::is_same_v<Type, params::InOut>) return "read and write";
  if (std::is_same_v<Type, params::Flag>) return kind == "constants" ? "bool" : "uint";
  if (std::is_same_v<Type, float>) return "float";
  if (std::is_same_v<std::remove_extent_t<Type>, uint32_t> && std::is_array_v<Type>)
    return format_text("uint[{}]", std::extent_v<Type>);
  return std::is_same_v<Type, uint32_t> || (std::is_enum_v<Type> && sizeof(Type) == 4) ? "uint" : "unknown";
}

template <class Kernel, class Type>
Declaration define(const std::string& path, uint32_t offset) {
  const std::string kind = path.substr(0, path.find('.'));
  Declaration field{kind, 0, type_name<Type>(kind), path.substr(path.rfind('.') + 1)};
  if (kind == "buffers") field.place = (offset - offsetof(Kernel, buffers)) / sizeof(params::In);
  if (kind == "constants") {
    field.place = vulkan::kSubgroupId + 1 + offset / sizeof(uint32_t);
    for (char& letter : field.name) letter = static_cast<char>(std::toupper(letter));
  }
  if (kind == "arguments") {
    field.place = offset - offsetof(Kernel, buffers) - sizeof(Kernel::buffers);
    field.name = path.substr(kind.size() + 1);
  }
  return field;
}

std::vector<Declaration> definition_of(const Shader& shader) {
  std::vector<Declaration> fields{{"constants", vulkan::kThreadsId, "uint", ""},
                                  {"constants", vulkan::kSubgroupId, "uint", "SUBGROUP"}};
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define FIELD(Kernel, path)                    \
  if (shader.params == typeid(params::Kernel)) \
    fields.push_back(                          \
        define<params::Kernel, decltype(std::declval<params::Kernel>().path)>(#path, offsetof(params::Kernel, path)));
  // NOLINTEND(bugprone-macro-parentheses)
#include "params/all_fields.h"
#undef FIELD
  return fields;
}

// The embedded code or, if its names were stripped, the same source compiled with them.
std::vector<uint32_t> named_code(const Shader& shader) {
  const auto is_named = [](const Declaration& declared) { return !declared.name.empty(); };
  if (std::ranges::any_of(reflect(shader.code), is_named)) return {shader.code.begin(), shader.code.end()};
  const std::string path = format_text("{}/{}.spv", SHADER_FOLDER, shader.name);
  std::vector<uint32_t> code(std::filesystem::file_size(path) / sizeof(uint32_t));
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(code.data()), code.size() * sizeof(uint32_t));
  return code;
}

// A block is called BUFFER_as_VIEW, and the view's name must start like the buffer's, which may be a plural.
bool has_name(const Declaration& declared, const Declaration& field) {
  if (field.kind != "buffers") return declared.name == field.name;
  const std::string stem = field.name.substr(0, field.name.size() - (field.name.ends_with('s') ? 1 : 0));
  return declared.name.starts_with(field.name + "_as_" + stem);
}

// A shader may use less of a buffer's access than its definition gives.
std::string mismatches(std::span<const uint32_t> code, const std::vector<Declaration>& fields, bool has_names) {
  std::string text;
  for (const Declaration& declared : reflect(code)) {
    const auto field = std::ranges::find_if(
        fields, [&](const Declaration& each) { return each.kind == declared.kind && each.place == declared.place; });
    const bool matches = field != fields.end() && (declared.type == field->type || field->type == "read and write") &&
                         (!has_names || has_name(declared, *field));
    if (!matches) text += format_text("{} {} is {} {}; ", declared.kind, declared.place, declared.type, declared.name);
  }
  return text;
}

const Shader& shader_called(std::string_view name) {
  return *std::ranges::find(vulkan::shaders(), name, &Shader::name);
}

TEST(KernelInterfaces, MatchTheirDefinitions) {
  for (const Shader& shader : vulkan::shaders()) {
    SCOPED_TRACE(shader.name);
    const std::vector<Declaration> fields = definition_of(shader);
    const std::vector<uint32_t> named = named_code(shader);
    EXPECT_EQ(mismatches(shader.code, fields, false), "");
    EXPECT_EQ(mismatches(named, fields, true), "");
    const std::vector<Declaration> declared = reflect(named);
    const auto count = [](const std::vector<Declaration>& list, const char* kind) {
      return std::ranges::count(list, kind, &Declaration::kind);
    };
    EXPECT_EQ(count(declared, "arguments"), count(fields, "arguments"));
    EXPECT_GE(count(declared, "constants"), count(fields, "constants"));
    EXPECT_GT(count(declared, "buffers"), 0);
  }
}

TEST(KernelInterfaces, AnySwapInADefinitionIsFound) {
  for (const char* name : {"matvec_int8", "attention_input", "sparse_input"}) {
    const Shader& shader = shader_called(name);
    const std::vector<uint32_t> code = named_code(shader);
    const std::vector<Declaration> fields = definition_of(shader);
    for (size_t i = 1; i < fields.size(); ++i) {
      if (fields[i - 1].kind != fields[i].kind) continue;
      std::vector<Declaration> swapped = fields;
      std::swap(swapped[i - 1].place, swapped[i].place);
      EXPECT_NE(mismatches(code, swapped, true), "") << name << ": " << fields[i].name;
    }
  }
}

TEST(KernelInterfaces, AnySwapInAShaderIsFound) {
  const Shader& shader = shader_called("add_normed");
  std::vector<uint32_t> code = named_code(shader);
  std::map<uint32_t, std::vector<uint32_t*>> places;
  spirv::for_each_instruction(std::span(code), [&](spirv::Opcode opcode, std::span<uint32_t> operands) {
    if (opcode == spirv::Opcode::Decorate) places[operands[1]].push_back(&operands.back());
    // Buffers have one member each, and a View has two.
    if (opcode == spirv::Opcode::MemberDecorate && operands[1] > 1) places[operands[2]].push_back(&operands.back());
    return true;
  });
  for (const uint32_t decoration : {spirv::kSpecId, spirv::kBinding, spirv::kOffset}) {
    const std::vector<uint32_t*>& values = places[decoration];
    ASSERT_GE(values.size(), 4U);
    for (size_t i = 1; i < values.size(); ++i) {
      if (*values[i - 1] == *values[i]) continue;
      std::swap(*values[i - 1], *values[i]);
      EXPECT_NE(mismatches(code, definition_of(shader), true), "") << "decoration " << decoration << ", use " << i;
      std::swap(*values[i - 1], *values[i]);
    }
  }
}

TEST(KernelInterfaces, AShaderRefusesAnotherKernelsStruct) {
  EXPECT_EQ(vulkan::shader_of(gpu::pipeline_of<params::Expand>({.shader = "expand"}, {})).name, "expand");
  EXPECT_THROW(vulkan::shader_of(gpu::pipeline_of<params::MeasureRows>({.shader = "expand"}, {})), Error);
}

TEST(KernelInterfaces, ADispatchHasItsBuffersAccessAndPasses) {
  const gpu::Dispatch dispatch = gpu::dispatch_of<params::Flash>(
      {.shader = "flash_plain"}, {.buffers = {.spans = 10,
                                              .pages = params::kUnbound,
                                              .places = 12,
                                              .queries = 13,
                                              .keys = 14,
                                              .values = 15,
                                              .partials = 16,
                                              .statistics = 17,
                                              .lane_sums = 18},
                                  .arguments = {.query_rows = 7, .table_pages = 8, .splits = 9}});
  ASSERT_EQ(dispatch.bindings.size(), 8U);
  for (const gpu::Binding& binding : dispatch.bindings) {
    EXPECT_EQ(binding.buffer, 10 + binding.number);
    EXPECT_EQ(binding.written, binding.buffer >= 16);
  }
  EXPECT_TRUE(dispatch.divisible());
  EXPECT_EQ(dispatch.arguments_of_pass({.index = 2, .count = 5}), gpu::Words({7, 8, 9, 2, 5}));
}

}  // namespace
}  // namespace ridge::test
