// `decode_blocks TYPE` turns blocks on standard input into f32 weights on standard output, for the tests that compare
// the codecs with other decoders. Without a type it lists them.

#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "format/codecs.h"

int main(int argc, char** argv) {
  for (const ridge::WeightTypeInfo& type : ridge::weight_types()) {
    if (argc < 2) std::cout << type.name << '\n';
    if (argc < 2 || type.name != argv[1]) continue;
    // One byte in, because a file need not align its tensors.
    const std::string blocks = " " + std::string(std::istreambuf_iterator<char>(std::cin), {});
    std::vector<float> weights((blocks.size() - 1) / type.block_bytes * type.block_weights);
    ridge::decode_weights(type.type, reinterpret_cast<const std::byte*>(&blocks[1]), weights);
    std::cout.write(reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float));
    return 0;
  }
  return argc < 2 ? 0 : 2;
}
