#include "hub/catalogue.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <thread>

#include "base/environment.h"
#include "base/operating_system.h"
#include "hub/ollama_store.h"
#include "support/scratch_folder.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

class CatalogueInEmptyHome : public ::testing::Test {
 protected:
  CatalogueInEmptyHome() {
    for (const char* name : {"HOME", "USERPROFILE", "OLLAMA_MODELS", "HF_HUB_CACHE"}) {
      saved_[name] = environment_variable(name).value_or("");
      set_environment_variable(name, home_.path.string());
    }
  }

  ~CatalogueInEmptyHome() override {
    for (const auto& [name, value] : saved_) set_environment_variable(name.c_str(), value);
  }

  fs::path write(const fs::path& below) const {
    home_.write(below, "weights");
    return home_.path / below;
  }

  test::ScratchFolder home_;
  std::map<std::string, std::string> saved_;
};

TEST_F(CatalogueInEmptyHome, OllamasVariableReplacesItsUsualStores) {
  EXPECT_EQ(ollama_stores(), std::vector<fs::path>{home_.path});
  set_environment_variable("OLLAMA_MODELS", "");
  EXPECT_EQ(ollama_stores().at(0), home_.path / ".ollama/models");
  EXPECT_EQ(std::ranges::count(ollama_stores(), fs::path("/usr/share/ollama/.ollama/models")), is_windows() ? 0 : 1);
}

TEST_F(CatalogueInEmptyHome, ANameIsNotSearchedForAgainUntilTheModelsAreListed) {
  const fs::path first = write(".cache/lm-studio/models/owner/repo/m-Q8_0.gguf");
  const Catalogue catalogue;
  EXPECT_EQ(catalogue.find("owner/repo").value().path, first);
  const fs::path preferred = write(".lmstudio/models/owner/repo/m-Q8_0.gguf");
  EXPECT_EQ(catalogue.find("owner/repo").value().path, first);
  EXPECT_EQ(catalogue.list().at(0).path, preferred);
  EXPECT_EQ(catalogue.find("owner/repo").value().path, preferred);
}

TEST_F(CatalogueInEmptyHome, AModelThatComesOrGoesIsNoticedAtOnce) {
  const Catalogue catalogue;
  EXPECT_FALSE(catalogue.find("owner/repo"));
  const fs::path first = write(".lmstudio/models/owner/repo/m-Q8_0.gguf");
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // files' clocks tick coarsely
  EXPECT_EQ(catalogue.find("owner/repo").value().path, first);
  const fs::path preferred = write(".lmstudio/models/owner/repo/m-Q4_K_M.gguf");
  EXPECT_EQ(catalogue.find("owner/repo").value().path, preferred);
  fs::remove_all(first.parent_path());
  EXPECT_FALSE(catalogue.find("owner/repo"));
}

}  // namespace
}  // namespace ridge::hub
