#include "join/launchers/mpi_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

// Null unless the program was linked with them. Every MPI allows these two at any time.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] int MPI_Initialized(int* flag);
[[gnu::weak, gnu::visibility("default")]] int MPI_Finalized(int* flag);
}

namespace uvcoll::detail {
namespace {

using MpiQuestion = int (*)(int*);

MpiStage stage_by(MpiQuestion initialized, MpiQuestion finalized) {
  if (initialized == nullptr || finalized == nullptr) return MpiStage::absent;
  const auto holds = [](MpiQuestion question) {
    int flag = 0;
    question(&flag);
    return flag != 0;
  };
  if (holds(finalized)) return MpiStage::finalized;
  return holds(initialized) ? MpiStage::initialized : MpiStage::loaded;
}

std::vector<std::string> loaded_mpi_libraries() {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* object, std::size_t, void* found) {
    if (std::string_view(object->dlpi_name).find("libmpi") != std::string_view::npos) {
      static_cast<std::vector<std::string>*>(found)->emplace_back(object->dlpi_name);
    }
    return 0;
  };
  ::dl_iterate_phdr(note, &paths);
  return paths;
}

MpiStage stage_of_library(const std::string& path) {
  void* library = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return MpiStage::absent;
  const MpiStage stage =
      stage_by(reinterpret_cast<MpiQuestion>(::dlsym(library, "MPI_Initialized")),
               reinterpret_cast<MpiQuestion>(::dlsym(library, "MPI_Finalized")));
  ::dlclose(library);
  return stage;
}

}  // namespace

MpiStage mpi_stage() {
  MpiStage stage = stage_by(MPI_Initialized, MPI_Finalized);
  for (const std::string& path : loaded_mpi_libraries()) {
    stage = std::max(stage, stage_of_library(path));
  }
  return stage;
}

}  // namespace uvcoll::detail
