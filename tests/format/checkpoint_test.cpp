#include "format/checkpoint.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <fstream>
#include <random>

#include "base/error.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string u32(uint32_t value) { return raw(value); }
std::string u64(uint64_t value) { return raw(value); }
std::string text(const std::string& value) { return u64(value.size()) + value; }

std::string tensor(const std::string& name, uint64_t columns, uint64_t rows, WeightType type, uint64_t offset) {
  return text(name) + u32(2) + u64(columns) + u64(rows) + raw(type) + u64(offset);
}

std::string gguf(const std::vector<std::string>& keys, const std::vector<std::string>& tensors, size_t data = 0) {
  std::string file = "GGUF" + u32(3) + u64(tensors.size()) + u64(keys.size());
  for (const std::string& key : keys) file += key;
  for (const std::string& entry : tensors) file += entry;
  file.resize((file.size() + 31) / 32 * 32);
  return file + std::string(data, '\x3c');
}

std::string sample_gguf() {
  return gguf(
      {
          text("general.alignment") + u32(4) + u32(32),
          text("split.count") + u32(2) + raw<uint16_t>(1),
          text("flag") + u32(7) + '\1',
          text("negative") + u32(3) + raw<int16_t>(-5),
          text("real") + u32(12) + raw(0.25),
          text("name") + u32(8) + text("ridge"),
          text("words") + u32(9) + u32(8) + u64(2) + text("a") + text(""),
          text("numbers") + u32(9) + u32(5) + u64(2) + u32(7) + raw(-1),
      },
      {tensor("b", 4, 2, WeightType::F16, 0), tensor("a", 256, 2, WeightType::Q4_K, 32)}, 32 + 288);
}

std::string safetensors(const std::string& header, size_t data) { return text(header) + std::string(data, '\x3c'); }

std::string sample_safetensors() {
  return safetensors(
      R"({"__metadata__":{"format":"pt"},"b.weight":{"dtype":"F16","shape":[2,4],"data_offsets":[0,16]},)"
      R"("a":{"dtype":"BF16","shape":[8],"data_offsets":[16,32]}})",
      32);
}

std::string hfq_tensor(const std::string& name, char type, uint32_t rows, uint32_t columns, uint64_t bytes) {
  return raw<uint16_t>(name.size()) + name + type + '\2' + u32(rows) + u32(columns) + u32(0) + u64(bytes);
}

std::string hfq(const std::string& metadata, const std::vector<std::string>& tensors, size_t data = 0) {
  std::string body = metadata + u32(tensors.size());
  for (const std::string& entry : tensors) body += entry;
  return "HFQM" + u32(1) + u32(5) + u32(tensors.size()) + u64(32) + u64(32 + body.size()) + body +
         std::string(data, '\x3c');
}

std::string sample_hfq() {
  return hfq(R"({"config":{"a":[1,2]},"tokenizer":"{\"}\\"})",
             {hfq_tensor("m.weight", 13, 1, 256, 136), hfq_tensor("m.awq_scale.weight", 1, 1, 256, 512)}, 648);
}

constexpr const char* kConfig = R"({"a":{"b":[1,2],"c":null},"d":[{"e":1.5}],"f":["x","y"],"g":true})";

class Files : public testing::Test {
 protected:
  Files() {
    fs::create_directory(folder_);
    write("config.json", kConfig);
  }
  ~Files() override {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  fs::path write(const std::string& name, const std::string& bytes) const {
    fs::remove(folder_ / name);  // truncating would make some file systems flush
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
    return folder_ / name;
  }

  // Reads all that the file offers. Returns the refusal, or "" if there is none.
  std::string refusal(const std::string& name, const std::string& bytes) const {
    try {
      const fs::path path = write(name, bytes);
      const Checkpoint checkpoint = Checkpoint::open(name.starts_with("m.") ? path : folder_);
      for (const auto& [key, value] : checkpoint.metadata().entries()) describe(value);
      for (const Tensor& found : checkpoint.tensors()) {
        if (!found.type) continue;
        EXPECT_EQ(found.matrix().bytes(), found.data.size());
        EXPECT_LT(found.floats().size(), 1024U);  // more than any file here holds
      }
      return "";
    } catch (const InputError& error) {
      std::string line = error.what();
      EXPECT_TRUE(line.find("; ") != std::string::npos && std::ranges::none_of(line, [](uint8_t c) { return c < ' '; }))
          << line;
      return line;
    }
  }

  void expect_refusal(const std::string& name, const std::string& bytes, std::string_view cause) const {
    const std::string line = refusal(name, bytes);
    EXPECT_NE(line.find(cause), std::string::npos) << "expected \"" << cause << "\", got \"" << line << '"';
  }

  // Flips bits, plants extreme numbers, and cuts or repeats runs of bytes.
  void expect_survives_mutation(const std::string& name, const std::string& original, uint32_t seed) const {
    const std::array<std::string, 10> planted{u64(0),       u64(UINT64_MAX), u64(1ULL << 63),        u64(1ULL << 32),
                                              u32(1 << 22), u32(9),          "18446744073709551615", "-1",
                                              "[[",         "1e999"};
    std::mt19937 random(seed);
    int accepted = 0;
    constexpr int kRounds = 4000;
    for (int round = 0; round < kRounds; ++round) {
      std::string bytes = original;
      for (uint32_t edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
        const size_t at = random() % std::min<size_t>(bytes.size(), 400);
        const std::string& value = planted[random() % planted.size()];
        const uint32_t kind = random() % 6;
        if (kind < 2) bytes[at] ^= 1 << random() % 8;
        if (kind == 2) bytes.replace(at, value.size(), value);
        if (kind == 3) bytes[at] = '0' + random() % 10;
        if (kind == 4) bytes.erase(at, random() % 9);
        if (kind == 5) bytes.insert(at, bytes.substr(at / 2, random() % 9));
      }
      accepted += refusal(name, bytes).empty();
    }
    // Both outcomes must be common, or the mutations reach too little of the parser.
    EXPECT_GT(accepted, kRounds / 50);
    EXPECT_LT(accepted, kRounds * 9 / 10);
  }

  const fs::path folder_ = fs::temp_directory_path() / ("ridge-format-" + std::to_string(std::random_device()()));
};

TEST_F(Files, GgufGivesItsKeysAndTensors) {
  const Checkpoint checkpoint = Checkpoint::open(write("m.gguf", sample_gguf()));
  const Metadata& keys = checkpoint.metadata();
  EXPECT_EQ(keys.flag("flag"), true);
  EXPECT_EQ(keys.integer("negative"), -5);
  EXPECT_EQ(keys.real("negative"), -5);
  EXPECT_EQ(keys.real("real"), 0.25);
  EXPECT_EQ(keys.text("name"), "ridge");
  EXPECT_EQ(keys.texts("words"), (std::vector<std::string_view>{"a", ""}));
  EXPECT_EQ(keys.integers("numbers"), (std::vector<int64_t>{7, -1}));
  EXPECT_EQ(keys.integer("absent"), std::nullopt);
  EXPECT_THROW(keys.integer("real"), InputError);
  EXPECT_EQ(checkpoint.find("a")->shape, (std::vector<uint64_t>{2, 256}));
  EXPECT_EQ(checkpoint.find("b")->floats(), std::vector<float>(8, 1.05859375F));
  EXPECT_EQ(checkpoint.find("c"), nullptr);
}

TEST_F(Files, AMatrixOutlivesItsCheckpoint) {
  const Matrix matrix = Checkpoint::open(write("m.gguf", sample_gguf())).find("a")->matrix();
  EXPECT_EQ(matrix.row(1)[143], std::byte{0x3c});
}

TEST_F(Files, AFolderGivesItsFlattenedConfiguration) {
  write("generation_config.json", R"({"top_k": 20})");
  const Checkpoint checkpoint = Checkpoint::open(write("model.safetensors", sample_safetensors()));
  EXPECT_EQ(checkpoint.metadata().integers("a.b"), (std::vector<int64_t>{1, 2}));
  EXPECT_FALSE(checkpoint.metadata().contains("a.c"));
  EXPECT_EQ(checkpoint.metadata().real("d.0.e"), 1.5);
  EXPECT_EQ(checkpoint.metadata().integer("generation.top_k"), 20);
  EXPECT_EQ(checkpoint.tensors().size(), 2U);
  EXPECT_EQ(checkpoint.find("b.weight")->matrix().columns, 4U);
  EXPECT_EQ(checkpoint.sidecar("config.json"), kConfig);
  EXPECT_EQ(checkpoint.sidecar("tokenizer.json"), std::nullopt);
}

TEST_F(Files, CraftedGgufsAreRefused) {
  const auto expect = [&](const std::string& bytes, std::string_view cause) { expect_refusal("m.gguf", bytes, cause); };
  const auto f32 = [](uint64_t columns, uint64_t rows, uint64_t offset = 0) {
    return tensor("t", columns, rows, WeightType::F32, offset);
  };
  expect(gguf({}, {f32(0, 1)}, 64), "impossible dimension");
  expect(gguf({}, {f32(1ULL << 31, 1ULL << 31)}, 64), "impossible dimension");
  expect(gguf({}, {f32(1ULL << 62, 4)}, 64), "impossible dimension");
  expect(gguf({}, {f32(8, 1, -32ULL)}, 64), "out of reach");
  expect(gguf({}, {f32(8, 1, 4)}, 64), "not aligned");
  expect(gguf({}, {f32(16, 1), f32(8, 1, 32)}, 64), "overlaps");
  expect(gguf({}, {f32(8, 1), f32(8, 1, 32)}, 64), "occurs twice");
  expect(gguf({}, {tensor("t", 33, 32, WeightType::Q8_0, 0)}, 2048), "not whole Q8_0 blocks");
  expect(gguf({}, {text("t") + u32(UINT32_MAX)}), "dimensions in a tensor");
  expect("GGUF" + u32(3) + u64(1ULL << 60) + u64(0), "past the limit");
  expect("GGUF" + u32(3) + u64(0) + u64(1ULL << 60), "past the limit");
  expect(gguf({u64(UINT64_MAX)}, {}), "past the limit");
  expect(gguf({text("k") + u32(9) + u32(0) + u64(1ULL << 40)}, {}), "past the limit");
  expect(gguf({text("k") + u32(9) + u32(8) + u64(1 << 20)}, {}), "cut short");
  expect(gguf({text("k") + u32(9) + u32(9) + u64(1)}, {}), "unexpected type");
  expect(gguf({text("k") + u32(7) + '\1', text("k") + u32(7) + '\0'}, {}), "occurs twice");
  for (const uint32_t alignment : {0U, 3U, 48U, 1U << 31}) {
    expect(gguf({text("general.alignment") + u32(4) + u32(alignment)}, {}), "alignment");
  }
}

TEST_F(Files, CraftedSafetensorsAreRefused) {
  const auto expect = [&](const std::string& members, std::string_view cause) {
    expect_refusal("model.safetensors", safetensors(R"({"t":{"dtype":"F32",)" + members + "}}", 16), cause);
  };
  expect(R"("shape":[4],"data_offsets":[0,12])", "does not match its shape");
  expect(R"("shape":[4],"data_offsets":[16,0])", "no valid offsets");
  expect(R"("shape":[4],"data_offsets":[-8,8])", "no valid offsets");
  expect(R"("shape":[4],"data_offsets":[8,24])", "8 of its");
  expect(R"("shape":[4])", "no valid offsets");
  expect(R"("shape":[-2,-2],"data_offsets":[0,16])", "impossible dimension");
  expect(R"("shape":[4294967296,4294967296],"data_offsets":[0,0])", "impossible dimension");
  expect(R"("shape":)" + std::string(100'000, '[') + std::string(100'000, ']'), "malformed or too large");
  expect_refusal("model.safetensors", u64(UINT32_MAX) + "{}", "cut short");
}

TEST_F(Files, AnHfqFileGivesWhatAFolderWould) {
  const Checkpoint checkpoint = Checkpoint::open(write("m.mq4", sample_hfq()));
  EXPECT_EQ(checkpoint.metadata().integers("a"), (std::vector<int64_t>{1, 2}));
  EXPECT_EQ(checkpoint.sidecar("tokenizer.json"), R"({"}\)");
  EXPECT_EQ(checkpoint.sidecar("tokenizer_config.json"), std::nullopt);
  ASSERT_EQ(checkpoint.tensors().size(), 1U);
  EXPECT_EQ(*checkpoint.find("m.weight")->matrix().input_scales, std::vector<float>(256, 1.05859375F));
}

TEST_F(Files, CraftedHfqFilesAreRefused) {
  const auto expect = [&](const std::string& bytes, std::string_view cause) { expect_refusal("m.mq4", bytes, cause); };
  const std::string plain = R"({"config":{}})";
  expect(hfq(plain, {hfq_tensor("t", 2, 0, 1, 0)}), "impossible dimension");
  expect(hfq(plain, {hfq_tensor("t", 2, 1U << 31, 1U << 31, 0)}), "impossible dimension");
  expect(hfq(plain, {hfq_tensor("t", 99, 1, 1, -4ULL), hfq_tensor("u", 2, 1, 2, 8)}, 8), "out of reach");
  expect(hfq(plain, {hfq_tensor("t", 2, 1, 1, 4), hfq_tensor("t", 2, 1, 1, 4)}, 8), "occurs twice");
  expect(hfq(R"({"config":)" + std::string(100'000, '['), {}), "malformed or too large");
  expect(hfq("[]", {}), "malformed or too large");
  expect(hfq(plain, {}).replace(4, 4, u32(2)), "HFQ version 2");
  expect(hfq(plain, {}).replace(12, 4, u32(UINT32_MAX)), "claims");
  expect(hfq(plain, {}).replace(16, 8, u64(UINT64_MAX)), "cut short");
  expect(sample_hfq().replace(24, 8, u64(-8ULL)), "impossible place");
}

TEST_F(Files, EveryCutIsRefused) {
  for (const auto& [name, whole] :
       {std::pair{"m.gguf", sample_gguf()}, {"m.mq4", sample_hfq()}, {"model.safetensors", sample_safetensors()}}) {
    EXPECT_EQ(refusal(name, whole), "");
    for (size_t size = 0; size < whole.size(); ++size) {
      expect_refusal(name, whole.substr(0, size), size > 8 ? "is cut short" : name);
    }
  }
}

TEST_F(Files, GgufSurvivesMutation) { expect_survives_mutation("m.gguf", sample_gguf(), 1); }

TEST_F(Files, HfqSurvivesMutation) { expect_survives_mutation("m.mq4", sample_hfq(), 5); }

TEST_F(Files, SafetensorsSurviveMutation) { expect_survives_mutation("model.safetensors", sample_safetensors(), 2); }

TEST_F(Files, AFoldersJsonSurvivesMutation) {
  write("s1.safetensors", sample_safetensors());
  expect_survives_mutation("model.safetensors.index.json",
                           R"({"metadata":{"total_size":32},"weight_map":{"first.weight":"s1.safetensors"}})", 3);
  write("model.safetensors", sample_safetensors());
  expect_survives_mutation("config.json", kConfig, 4);
}

}  // namespace
}  // namespace ridge
