#include "torch/backend.hpp"

#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <ranges>
#include <uvcoll/connect.hpp>

#include "common/interpreter.hpp"
#include "torch/monitored_barrier.hpp"
#include "torch/store_exchange.hpp"

namespace uvcoll::python {
namespace {

Comm join(c10d::Store& store, int rank, int world, std::chrono::milliseconds timeout) try {
  Options options = Options::from_env();
  options.op_timeout = options.join_timeout = timeout;
  return connect(rank, world, StoreExchange(store, rank, world, timeout), options);
} catch (const Interrupted&) {
  throw_python_error();
}

}  // namespace

Backend::Backend(c10d::Store& store, int rank, int world, Milliseconds timeout,
                 GlobalRanks global_ranks)
    : Backend(join(store, rank, world, timeout), timeout, std::move(global_ranks)) {}

// The split also shows that every rank is done with the store, whose server rank 0 may take away.
Backend::Backend(Comm comm, Milliseconds timeout, GlobalRanks global_ranks)
    : c10d::Backend(comm.rank(), comm.world()),
      group_(std::move(comm)),
      monitor_(group_.comm().split(0, rank_).get()) {
  if (!global_ranks.empty() && !std::ranges::equal(global_ranks, std::views::iota(0, size_))) {
    global_ranks_ = std::make_shared<GlobalRanks>(std::move(global_ranks));
  }
  setTimeout(timeout);
  init();
}

c10::intrusive_ptr<c10d::Backend::Options> Backend::getBackendOptions() {
  return c10::make_intrusive<Options>(getBackendName(), timeout_);
}

void Backend::setTimeout(Milliseconds timeout) {
  group_.comm().set_timeout(timeout);
  monitor_.comm().set_timeout(timeout);
  timeout_ = timeout;
}

GlobalRanks Backend::global_ranks_of(const std::vector<int>& ranks) const {
  GlobalRanks global_ranks;
  for (const int rank : ranks) {
    global_ranks.push_back(global_ranks_ ? global_ranks_->at(static_cast<std::size_t>(rank))
                                         : rank);
  }
  return global_ranks;
}

c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const std::vector<int>& ranks,
                                                 const c10::intrusive_ptr<Options>& options) {
  const auto own = std::ranges::find(ranks, rank_);
  if (own == ranks.end()) return nullptr;
  return c10::make_intrusive<Backend>(
      *store, static_cast<int>(own - ranks.begin()), static_cast<int>(ranks.size()),
      options ? options->timeout : timeout_.load(), global_ranks_of(ranks));
}

c10::intrusive_ptr<c10d::Backend> Backend::merge(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const c10::intrusive_ptr<Options>& options,
                                                 const int& rank, const int& world) {
  return c10::make_intrusive<Backend>(*store, rank, world,
                                      options ? options->timeout : timeout_.load());
}

#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 10
c10::intrusive_ptr<c10d::Backend> Backend::shrink(const std::vector<std::int64_t>& excluded,
                                                  int flags,
                                                  const c10::intrusive_ptr<Options>& options) try {
  constexpr int shrink_abort = 1;
  if ((flags & shrink_abort) != 0) group_.comm().abort("its process group is being shrunk");
  std::vector<int> kept;
  std::vector<int> left_out;
  for (int rank = 0; rank != size_; ++rank) {
    (std::ranges::count(excluded, rank) == 0 ? kept : left_out).push_back(rank);
  }
  Comm comm = group_.regroup_without(std::move(left_out));

  // PyTorch goes by the list that it was given, and not by who is there.
  if (const std::vector<int> members = comm.all_gather(rank_).get(); members != kept) {
    throw MismatchError(c10::str("shrink_group was to keep ranks ", c10::Join(", ", kept),
                                 ", but those left are ", c10::Join(", ", members),
                                 "; every rank must exclude the same, and all that are lost"));
  }
  return c10::make_intrusive<Backend>(std::move(comm), options ? options->timeout : timeout_.load(),
                                      global_ranks_ ? global_ranks_of(kept) : GlobalRanks());
} catch (const Interrupted&) {
  throw_python_error();
}
#endif

at::Tensor Backend::allocateTensor(long count, at::TensorOptions options) {
  constexpr std::size_t alignment = 64;
  std::size_t bytes = 0;
  if (!options.device().is_cpu()) throw UsageError("uvcoll's memory is the CPU's");
  if (count < 0 || __builtin_mul_overflow(count, options.dtype().itemsize(), &bytes)) {
    throw UsageError(c10::str("a tensor cannot have ", count, " elements"));
  }
  std::pmr::memory_resource* const memory = group_.comm().memory();
  return at::from_blob(
      memory->allocate(bytes, alignment), {count},
      [memory, bytes](void* block) { memory->deallocate(block, bytes, alignment); },
      options.device(at::kCPU));
}

void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool names_all) try {
  const Milliseconds timeout =
      options.timeout == c10d::kUnsetTimeout ? timeout_.load() : options.timeout;
  monitored_barrier(monitor_.comm(), timeout, names_all);
} catch (const Interrupted&) {
  group_.comm().abort("it was interrupted in monitored_barrier");  // That cannot be taken up again.
  throw_python_error();
}

void Backend::abort() { group_.comm().abort("its process group was aborted"); }

void Backend::shutdown() try {
  Group::shut_down({&group_, &monitor_});
  end_callback_threads();
} catch (const Interrupted&) {
  throw_python_error();
}

}  // namespace uvcoll::python
