#include "kernels/reflection.h"

#include <map>

#include "backend/vulkan/runtime/spirv.h"

namespace ridge::test {
namespace {

namespace spirv = vulkan::spirv;
using spirv::Opcode;
using enum Opcode;

class Module {
 public:
  explicit Module(std::span<const uint32_t> code) {
    spirv::for_each_instruction(code, [&](Opcode opcode, Operands operands) {
      read(opcode, operands);
      return opcode != Function;
    });
  }

  std::vector<Declaration> declarations;

 private:
  using Operands = std::span<const uint32_t>;

  // An id, or a member of a struct.
  struct Entity {
    Opcode opcode;
    Operands operands;
    std::string name;
    std::map<uint32_t, uint32_t> decorations;
  };

  static std::string text_of(Operands words) { return reinterpret_cast<const char*>(words.data()); }

  void read(Opcode opcode, Operands operands) {
    if (opcode == Name) ids_[operands[0]].name = text_of(operands.subspan(1));
    if (opcode == MemberName) members_[{operands[0], operands[1]}].name = text_of(operands.subspan(2));
    if (opcode == Decorate) ids_[operands[0]].decorations[operands[1]] = operands.back();
    if (opcode == MemberDecorate) members_[{operands[0], operands[1]}].decorations[operands[2]] = operands.back();
    const bool is_type = opcode >= TypeBool && opcode <= TypePointer;
    if (!is_type && opcode != Variable && (opcode < ConstantTrue || opcode > SpecConstant)) return;

    Entity& entity = ids_[operands[is_type ? 0 : 1]];
    entity.opcode = opcode;
    entity.operands = operands.subspan(is_type ? 1 : 2);
    if (entity.decorations.contains(spirv::kSpecId)) {
      declarations.push_back({"constants", entity.decorations[spirv::kSpecId], type_name(operands[0]), entity.name});
    } else if (entity.decorations.contains(spirv::kBinding)) {
      add_buffer(entity.decorations[spirv::kBinding], ids_[operands[0]].operands[1]);
    } else if (opcode == Variable && operands[2] == spirv::kPushConstant) {
      add_arguments(ids_[operands[0]].operands[1], 0, "");
    }
  }

  std::string type_name(uint32_t id) {
    const Entity& type = ids_[id];
    if (type.opcode == TypeBool) return "bool";
    if (type.opcode == TypeFloat && type.operands[0] == 32) return "float";
    if (type.opcode == TypeInt && type.operands[0] == 32 && type.operands[1] == 0) return "uint";
    if (type.opcode == TypeArray)
      return type_name(type.operands[0]) + "[" + std::to_string(ids_[type.operands[1]].operands[0]) + "]";
    return "other";
  }

  void add_buffer(uint32_t binding, uint32_t block) {
    const std::map<uint32_t, uint32_t>& decorations = members_[{block, 0}].decorations;
    const char* access = decorations.contains(spirv::kNonWritable)   ? "read"
                         : decorations.contains(spirv::kNonReadable) ? "write"
                                                                     : "read and write";
    declarations.push_back({"buffers", binding, access, ids_[block].name});
  }

  void add_arguments(uint32_t type, uint32_t offset, const std::string& path) {
    const Entity& entity = ids_[type];
    if (entity.opcode != TypeStruct) return declarations.push_back({"arguments", offset, type_name(type), path});
    for (uint32_t i = 0; i < entity.operands.size(); ++i) {
      const Entity& member = members_[{type, i}];
      add_arguments(entity.operands[i], offset + member.decorations.at(spirv::kOffset),
                    path.empty() ? member.name : path + "." + member.name);
    }
  }

  std::map<uint32_t, Entity> ids_;
  std::map<std::pair<uint32_t, uint32_t>, Entity> members_;
};

}  // namespace

std::vector<Declaration> reflect(std::span<const uint32_t> code) { return Module(code).declarations; }

}  // namespace ridge::test
