// The borrowing path allocates nothing in steady state, and messages that wait take little memory.

#include <atomic>

#include "contract/harness.hpp"
#include "support/allocator.hpp"
#include "support/catch.hpp"

namespace contract {
namespace {

using support::allocated_bytes;

/// On all threads.
constinit std::atomic<long> allocations = 0;

void start_counting() {
  support::watch_allocator([](support::AllocatorUse use, void*) {
    if (use == support::AllocatorUse::allocate) ++allocations;
  });
}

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

TEST_CASE("messages that come before their receives allocate nothing in steady state") {
  check(2, [](Comm& comm, Probe& probe) {
    start_counting();
    for (const int peer : {comm.rank(), 1 - comm.rank()}) {
      for (const auto& [count, bytes] : {std::pair{1, 8UL}, {3000, 8UL}, {12, 64 * KiB}}) {
        std::vector<std::byte> message(bytes);
        const int last = count;
        probe.context(std::to_string(count) + " messages of " + std::to_string(bytes) + " bytes");
        probe.holds(settles_to_no_allocations(comm, 500, [&] {
          for (int tag = 0; tag <= last; ++tag) comm.send_from(message, peer, tag).get();
          for (int tag = last; tag >= 0; --tag) comm.recv_into(message, peer, tag).get();
        }));
      }
    }
  });
}

TEST_CASE("unread messages of one byte take at most 24 each until they are received") {
  constexpr int flood = 200'000;
  constexpr int last_tag = INT32_MAX;
  const int tags = GENERATE(3, +flood);
  const int receiver = GENERATE(0, 1);
  check_once(2, {.transport = Transport::shm}, [&](Comm& comm, Probe& probe) {
    const std::size_t before = allocated_bytes();
    const auto grew_by_at_most = [&](std::size_t bytes) {
      return allocated_bytes() <= before + bytes;
    };
    std::array<std::uint8_t, 1> message{};
    if (comm.rank() == 0) {
      for (int i = 0; i != flood; ++i) {
        message[0] = static_cast<std::uint8_t>(i);
        comm.send_from(message, receiver, i % tags).get();
      }
      comm.send_from(message, receiver, last_tag).get();
      probe.holds(grew_by_at_most(24UL * flood));
    }
    comm.barrier().get();
    if (comm.rank() == receiver) {
      comm.recv_into(message, 0, last_tag).get();
      probe.holds(grew_by_at_most(24UL * flood));
      bool intact = true;
      for (int tag = tags - 1; tag >= 0; --tag) {
        for (int i = tag; i < flood; i += tags) {
          comm.recv_into(message, 0, tag).get();
          intact &= message[0] == static_cast<std::uint8_t>(i);
        }
      }
      probe.holds(intact);
    }
    comm.barrier().get();
    probe.holds(grew_by_at_most(3 * MiB / 2));
  });
}

}  // namespace
}  // namespace contract
