// Starts a program again under the loader of RADV's own, newer glibc, with the emulator preloaded.
//
// LD_PRELOAD puts this into the command and into all its descendants, so scripts and test runners work too.

#include <dlfcn.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <filesystem>
#include <vector>

#include "amdgpu/settings.h"

namespace emulator {
namespace {

// Where the program looks for libraries: its own folders, LD_LIBRARY_PATH, then the system's.
std::string search_path() {
  void* program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo size{};
  dlinfo(program, RTLD_DI_SERINFOSIZE, &size);
  std::vector<Dl_serinfo> room(size.dls_size / sizeof size + 1, size);
  dlinfo(program, RTLD_DI_SERINFO, room.data());
  const Dl_serpath* folders = room[0].dls_serpath;
  std::string path;
  for (unsigned i = 0; i < size.dls_cnt; ++i) path.append(":").append(folders[i].dls_name);
  return path;
}

[[gnu::constructor]] void enter(int count, char** arguments) {
  if (dlsym(RTLD_DEFAULT, "radeon_emulator_is_loaded") != nullptr) return;
  const std::string loader = setting("LOADER");
  std::error_code error;
  std::string program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (loader.empty() || error) return;
  if (std::filesystem::equivalent(program, loader, error)) program = std::bit_cast<const char*>(getauxval(AT_EXECFN));

  // The driver's libraries must come before the program's own, some of which have the same names.
  const std::string libraries = setting("LIBRARIES") + search_path();
  const std::string preload = setting("PRELOAD");
  std::vector<const char*> command{loader.c_str(), "--inhibit-rpath", "",        "--library-path", libraries.c_str(),
                                   "--preload",    preload.c_str(),   "--argv0", arguments[0],     program.c_str()};
  command.insert(command.end(), arguments + 1, arguments + count + 1);
  execv(loader.c_str(), const_cast<char**>(command.data()));
  std::perror(("emulator: " + loader).c_str());
  _exit(127);
}

}  // namespace
}  // namespace emulator
