#include <uvcoll/errors.hpp>

#include "join/launchers/address_exchange.hpp"
#include "join/launchers/launchers.hpp"

#ifndef UVCOLL_PMIX_DIRECTORY

uvcoll::detail::RankSetup uvcoll::detail::join_by_pmix(const Options& /*options*/) {
  throw Error(
      "init: this launcher speaks PMIx, and uvcoll was built without it. Install libpmix-dev and "
      "build with -DUVCOLL_PMIX=ON, or launch with `srun --mpi=pmi2` or MPICH's mpiexec");
}

#else

#include <dlfcn.h>
#include <fmt/format.h>
#include <pmix.h>

#include <cstdlib>
#include <exception>
#include <future>
#include <memory>
#include <string_view>

namespace uvcoll::detail {
namespace {

/// The library stays loaded, since it leaves exit handlers behind.
void* load_symbol(const char* name) {
  static void* const library = [] {
    void* found = ::dlopen(UVCOLL_PMIX_DIRECTORY "/libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    return found != nullptr ? found : ::dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
  }();
  void* symbol = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (symbol != nullptr) return symbol;
  throw Error(
      "init: this launcher speaks PMIx, but libpmix.so.2 cannot be loaded. Install it, or "
      "launch with `srun --mpi=pmi2` or MPICH's mpiexec");
}

#define UVCOLL_LOADED(function) reinterpret_cast<decltype(&(function))>(load_symbol(#function))

pmix_info_t flag(std::string_view key) {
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

class Pmix final : public AddressExchange {
 public:
  Pmix() {
    check(UVCOLL_LOADED(PMIx_Init)(&self_, nullptr, 0), "connect to the launcher");
    const Value size = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    check(size && size->type == PMIX_UINT32 ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, "learn the world");
    world_ = static_cast<int>(size->data.uint32);
  }

  /// Left unfinalized after an error, so that the launcher ends the other ranks.
  ~Pmix() override {
    if (std::uncaught_exceptions() == exceptions_) finalize_(nullptr, 0);
  }

  [[nodiscard]] int rank() const { return static_cast<int>(self_.rank); }
  [[nodiscard]] int world() const { return world_; }
  [[nodiscard]] bool readable_after_timeout() const override { return true; }

  void post(const std::string& key, const std::string& value) override {
    pmix_value_t text{};
    text.type = PMIX_STRING;
    text.data.string = const_cast<char*>(value.c_str());
    check(UVCOLL_LOADED(PMIx_Put)(PMIX_GLOBAL, key.c_str(), &text), "post a value");
    check(UVCOLL_LOADED(PMIx_Commit)(), "post a value");
  }

  bool fence(Clock::time_point deadline) override {
    using Outcome = std::promise<pmix_status_t>;
    const auto on_done = [](pmix_status_t status, void* outcome) {
      std::unique_ptr<Outcome>(static_cast<Outcome*>(outcome))->set_value(status);
    };
    static const pmix_info_t collect = flag(PMIX_COLLECT_DATA);
    auto outcome = std::make_unique<Outcome>();
    std::future<pmix_status_t> done = outcome->get_future();
    const pmix_status_t started =
        UVCOLL_LOADED(PMIx_Fence_nb)(nullptr, 0, &collect, 1, on_done, outcome.get());
    if (started == PMIX_OPERATION_SUCCEEDED) return true;
    check(started, "wait for the other ranks");
    [[maybe_unused]] const Outcome* owned_by_callback = outcome.release();
    timed_out_ = done.wait_until(deadline) != std::future_status::ready;
    if (!timed_out_) check(done.get(), "wait for the other ranks");
    return !timed_out_;
  }

  std::optional<std::string> read(int rank, const std::string& key) override {
    const Value value = get(static_cast<pmix_rank_t>(rank), key.c_str());
    if (!value || value->type != PMIX_STRING) return std::nullopt;
    return value->data.string;
  }

 private:
  using Value = std::unique_ptr<pmix_value_t, FreeValue>;

  static void check(pmix_status_t status, std::string_view attempt) {
    if (status == PMIX_SUCCESS) return;
    throw Error(fmt::format("init: PMIx could not {}: {}; under Slurm, try `srun --mpi=pmi2`",
                            attempt, UVCOLL_LOADED(PMIx_Error_string)(status)));
  }

  Value get(pmix_rank_t rank, const char* key) const {
    pmix_proc_t owner = self_;
    owner.rank = rank;
    const pmix_info_t no_waiting = flag(PMIX_IMMEDIATE);
    pmix_value_t* value = nullptr;
    UVCOLL_LOADED(PMIx_Get)(&owner, key, timed_out_ ? &no_waiting : nullptr, timed_out_ ? 1 : 0,
                            &value);
    return Value(value);
  }

  decltype(&PMIx_Finalize) finalize_ = UVCOLL_LOADED(PMIx_Finalize);
  pmix_proc_t self_{};
  int world_ = 0;
  int exceptions_ = std::uncaught_exceptions();
  bool timed_out_ = false;
};

}  // namespace

RankSetup join_by_pmix(const Options& options) {
  Pmix pmix;
  return join_through(pmix, pmix.rank(), pmix.world(), options);
}

}  // namespace uvcoll::detail

#endif
