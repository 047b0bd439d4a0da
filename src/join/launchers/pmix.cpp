#include <uvcoll/errors.hpp>

#include "base/process_hooks.hpp"
#include "join/launchers/launcher_store.hpp"
#include "join/launchers/launchers.hpp"
#include "join/launchers/mpi_library.hpp"
#include "join/wait.hpp"

#ifndef UVCOLL_PMIX_DIRECTORY

bool uvcoll::detail::has_pmix_library() { return false; }

uvcoll::detail::RankSetup uvcoll::detail::join_by_pmix(const Launch& /*launch*/,
                                                       const Options& /*options*/) {
  throw Error(
      "this launcher speaks PMIx, and uvcoll was built without it. Install libpmix-dev and "
      "build with -DUVCOLL_PMIX=ON, or launch with `srun --mpi=pmi2` or MPICH's mpiexec");
}

#else

#include <dlfcn.h>
#include <fmt/format.h>
#include <pmix.h>

#include <cstdlib>
#include <future>
#include <memory>
#include <string_view>
#include <utility>

#include "base/interrupt.hpp"

namespace uvcoll::detail {
namespace {

/// The library stays loaded, since it leaves exit handlers behind. If MPI has loaded one, it must
/// be that one: the launcher takes each rank for one client.
void* load_pmix() {
  constexpr int flags = RTLD_NOW | RTLD_GLOBAL;
  void* library = ::dlopen("libpmix.so.2", flags | RTLD_NOLOAD);
  if (library == nullptr) library = ::dlopen(UVCOLL_PMIX_DIRECTORY "/libpmix.so.2", flags);
  return library != nullptr ? library : ::dlopen("libpmix.so.2", flags);
}

void* load_symbol(const char* name) {
  void* library = load_pmix();
  void* symbol = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (symbol != nullptr) return symbol;
  throw Error(
      "this launcher speaks PMIx, but libpmix.so.2 cannot be loaded. Install it, or "
      "launch with `srun --mpi=pmi2` or MPICH's mpiexec");
}

#define UVCOLL_LOADED(function) reinterpret_cast<decltype(&(function))>(load_symbol(#function))

constexpr pmix_info_t flag(std::string_view key) {
  pmix_info_t info{};
  key.copy(info.key, PMIX_MAX_KEYLEN);
  info.value.type = PMIX_BOOL;
  info.value.data.flag = true;
  return info;
}

struct FreeValue {
  void operator()(pmix_value_t* value) const {
    if (value->type == PMIX_STRING) std::free(value->data.string);
    std::free(value);
  }
};

/// What outlives an `init`. PMIx counts its users, and this copy of uvcoll is at most one.
struct PmixSession {
  std::optional<pmix_proc_t> self;  // While it is one.
  std::future<pmix_status_t> unfinished_fence;
  bool ended = false;
} session;

void end_session() {
  session.ended = true;
  if (std::exchange(session.self, std::nullopt)) UVCOLL_LOADED(PMIx_Finalize)(nullptr, 0);
}

class Pmix final : public LauncherStore {
 public:
  Pmix() {
    if (!session.self) {
      pmix_proc_t self{};
      check(UVCOLL_LOADED(PMIx_Init)(&self, nullptr, 0), "connect to the launcher");
      session.self = self;
    }
    const Value size = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    check(size && size->type == PMIX_UINT32 ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, "learn the world");
    world_ = static_cast<int>(size->data.uint32);
    skips_fences_ = mpi_stage() == MpiStage::finalized && is_on_one_host();
    post(presence_key, "here");
  }

  [[nodiscard]] static int rank() { return static_cast<int>(session.self->rank); }
  [[nodiscard]] int world() const { return world_; }

  void post(const std::string& key, const std::string& value) override {
    pmix_value_t text{};
    text.type = PMIX_STRING;
    text.data.string = const_cast<char*>(value.c_str());
    check(UVCOLL_LOADED(PMIx_Put)(PMIX_GLOBAL, key.c_str(), &text), "post a value");
    check(UVCOLL_LOADED(PMIx_Commit)(), "post a value");
  }

  bool fence(const KeepsWaiting& keeps_waiting) override {
    if (skips_fences_) return true;
    std::future<pmix_status_t>& done = session.unfinished_fence;
    while (true) {
      if (!done.valid()) done = start_fence();
      while (done.wait_for(interrupt_period) != std::future_status::ready) {
        check_interrupt();
        if (keeps_waiting()) continue;
        stay_loaded();  // For the callback.
        return false;
      }
      // A rank that is late to leave MPI_Finalize is taken out of the fence, but will be back.
      const pmix_status_t status = done.get();
      if (status != partial_success || mpi_stage() != MpiStage::finalized) {
        check(status, "wait for the other ranks");
        return true;
      }
      if (!keeps_waiting()) return false;
    }
  }

  std::optional<std::string> read(int rank, const std::string& key) override {
    return get_text(rank, key, PMIX_OPTIONAL);  // Without asking the launcher.
  }

  /// From PMIx 5 on, a fence may leave the values with the launcher. And once that has seen ranks
  /// leave in MPI_Finalize, it may end a fence before all have come.
  std::optional<std::string> read_late(int rank, const std::string& key,
                                       const KeepsWaiting& keeps_waiting) override {
    for (Stopwatch waited;; wait_for({}, std::chrono::milliseconds(1))) {
      if (auto text = get_text(rank, key, PMIX_IMMEDIATE)) return text;
      const bool may_yet_come = mpi_stage() == MpiStage::finalized &&
                                (skips_fences_ || waited.read() < std::chrono::seconds(10));
      if (!may_yet_come || !keeps_waiting()) return std::nullopt;
    }
  }

  std::vector<int> absentees() override {
    std::vector<int> missing;
    for (int rank = 0; rank != world_; ++rank) {
      if (!get(static_cast<pmix_rank_t>(rank), presence_key, PMIX_IMMEDIATE))
        missing.push_back(rank);
    }
    return missing;
  }

 private:
  using Value = std::unique_ptr<pmix_value_t, FreeValue>;

  static constexpr const char* presence_key = "uvcoll-presence";
  static constexpr pmix_status_t partial_success = -52;  // It has a name only from PMIx 4 on.

  [[nodiscard]] bool is_on_one_host() const {
    const Value here = get(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE);
    return here && here->type == PMIX_UINT32 && std::cmp_equal(here->data.uint32, world_);
  }

  static std::future<pmix_status_t> start_fence() {
    using Outcome = std::promise<pmix_status_t>;
    const auto on_done = [](pmix_status_t status, void* outcome) {
      std::unique_ptr<Outcome>(static_cast<Outcome*>(outcome))->set_value(status);
    };
    static constexpr pmix_info_t collect = flag(PMIX_COLLECT_DATA);
    Outcome* outcome = std::make_unique<Outcome>().release();
    std::future<pmix_status_t> done = outcome->get_future();
    const pmix_status_t started =
        UVCOLL_LOADED(PMIx_Fence_nb)(nullptr, 0, &collect, 1, on_done, outcome);
    if (started != PMIX_SUCCESS) {
      on_done(started == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : started, outcome);
    }
    return done;
  }

  static void check(pmix_status_t status, std::string_view attempt) {
    if (status == PMIX_SUCCESS) return;
    throw Error(fmt::format("PMIx could not {}: {}; under Slurm, try `srun --mpi=pmi2`", attempt,
                            UVCOLL_LOADED(PMIx_Error_string)(status)));
  }

  static Value get(pmix_rank_t rank, const char* key, std::string_view manner = "") {
    pmix_proc_t owner = *session.self;
    owner.rank = rank;
    const pmix_info_t info = flag(manner);
    pmix_value_t* value = nullptr;
    UVCOLL_LOADED(PMIx_Get)(&owner, key, manner.empty() ? nullptr : &info, manner.empty() ? 0 : 1,
                            &value);
    return Value(value);
  }

  static std::optional<std::string> get_text(int rank, const std::string& key,
                                             std::string_view manner) {
    const Value value = get(static_cast<pmix_rank_t>(rank), key.c_str(), manner);
    if (!value || value->type != PMIX_STRING) return std::nullopt;
    return value->data.string;
  }

  int world_ = 0;
  /// Fences that end early get out of step, and some ranks then wait in one that the others never
  /// enter. On one host none is needed, since the launcher has each value once it is posted.
  bool skips_fences_ = false;
};

}  // namespace

bool has_pmix_library() { return load_pmix() != nullptr; }

RankSetup join_by_pmix(const Launch& /*launch*/, const Options& options) {
  // A launcher takes a second connection, but its fences may then end too early.
  if (session.ended && mpi_stage() != MpiStage::initialized) {
    throw Error(
        "this launcher serves each rank once, and an earlier init has ended that; make further "
        "jobs with uvcoll::connect");
  }
  Pmix pmix;
  JoiningRank self(Pmix::rank(), pmix.world(), options);
  // After an error it is left unfinalized, so that the launcher ends the other ranks.
  RankSetup setup = join_through(pmix, self);
  mpi_stage() == MpiStage::loaded ? at_process_exit(end_session) : end_session();
  return setup;
}

}  // namespace uvcoll::detail

#endif
