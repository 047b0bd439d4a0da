// The borrowing path allocates nothing in steady state.

#include <atomic>
#include <cstdlib>

#include "contract/harness.hpp"
#include "support/catch.hpp"

namespace {

/// On all threads, and by `new` too, which calls `malloc`.
constinit std::atomic<long> allocations = 0;

}  // namespace

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZER_OWNS_MALLOC
#endif
#endif

#if defined(SANITIZER_OWNS_MALLOC) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t),
                                                         void (*)(const volatile void*));

static void start_counting() {
  __sanitizer_install_malloc_and_free_hooks([](const volatile void*, size_t) { ++allocations; },
                                            [](const volatile void*) {});
}

#else

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

static void* counted(void* memory) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  return memory;
}

void* malloc(size_t bytes) noexcept { return counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) noexcept { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* memory, size_t bytes) noexcept {
  return counted(__libc_realloc(memory, bytes));
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return counted(__libc_memalign(alignment, bytes));
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static void start_counting() {}

#endif

namespace contract {
namespace {

/// A batch in which some rank stalls does allocate, for the watchdog's questions. So batches go on
/// until several in a row have been clean on every rank, which a call that allocates never allows.
template <class Batch>
bool settles_to_no_allocations(Comm& comm, int most_batches, Batch batch) {
  constexpr int clean_batches_needed = 5;
  int clean = 0;
  for (int i = 0; i != most_batches && clean != clean_batches_needed; ++i) {
    const long before = allocations;
    batch();
    std::array made{allocations - before};
    comm.all_reduce_into(made, made).get();
    clean = made[0] == 0 ? clean + 1 : 0;
  }
  return clean == clean_batches_needed;
}

void count_allocations(Comm& comm, Probe& probe, std::size_t count) {
  std::vector<float> in(count * world_of(comm));
  std::vector<float> out(in.size());
  std::vector<float> chunk(count);
  std::array pieces{std::span(out).first(1), std::span(out).subspan(1)};
  const std::vector<std::size_t> counts(world_of(comm), count);
  const int right = (comm.rank() + 1) % comm.world();
  const int left = (comm.rank() + comm.world() - 1) % comm.world();
  const auto settles = [&](auto batch) { return settles_to_no_allocations(comm, 500, batch); };

  probe.context(std::to_string(count) + " elements for each rank");
  probe.holds(settles([&] {
    comm.all_reduce_into(in, out).get();
    comm.all_reduce_into(out, out).get();
    comm.all_reduce_many_into(pieces).get();
    comm.barrier().get();
  }));
  probe.holds(settles([&] {
    comm.reduce_scatter_into(in, chunk).get();
    comm.all_gather_into(chunk, out).get();
    comm.all_gather_into(chunk, out, counts).get();
    comm.broadcast_into(out, 1).get();
    comm.reduce_into(in, out, 0).get();
  }));
  probe.holds(settles([&] {
    comm.gather_into(chunk, out, 0).get();
    comm.scatter_into(in, chunk, 0).get();
    comm.all_to_all_into(in, out).get();
    comm.all_to_all_into(in, counts, out, counts).get();
    comm.exclusive_scan_into(in, out).get();
  }));
  probe.holds(settles([&] {
    auto sent = comm.send_from(in, right);
    comm.recv_into(out, left).get();
    sent.get();
  }));
}

TEST_CASE("borrowing calls allocate nothing in steady state") {
  for (const int world : {2, 3}) {
    check(world, [](Comm& comm, Probe& probe) {
      start_counting();
      probe.holds(!settles_to_no_allocations(comm, 8, [&] { comm.all_reduce(1).get(); }));
      for (const std::size_t count : {2UL, 40'000UL}) count_allocations(comm, probe, count);
    });
  }
}

}  // namespace
}  // namespace contract
