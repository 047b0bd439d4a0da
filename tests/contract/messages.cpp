// Messages and closing: what may and may not hold up what.

#include <chrono>
#include <cstdint>
#include <numeric>
#include <optional>

#include "contract/harness.hpp"
#include "support/catch.hpp"

namespace contract {
namespace {

using namespace std::chrono_literals;
using Ints = std::vector<int>;

constexpr std::size_t largest_small = 64 * KiB / sizeof(int);

Ints counting(int from, std::size_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), from);
  return values;
}

TEST_CASE("messages of every size arrive in order per peer and tag and also from oneself") {
  const std::array<std::size_t, 7> sizes{3, 300'001, 0, largest_small + 1, 1, largest_small, 900};
  check_with_and_without_thread(3, [&](Comm& comm, Probe& probe) {
    const auto message = [](int from, int to, int tag, std::size_t size) {
      return counting((100 * from) + (10 * to) + tag, size);
    };
    std::vector<Future<void>> sends;
    for (const std::size_t size : sizes) {
      for (int to = 0; to != comm.world(); ++to) {
        for (const int tag : {0, 7}) {
          sends.push_back(comm.send(message(comm.rank(), to, tag, size), to, tag));
        }
      }
    }
    for (int from = 0; from != comm.world(); ++from) {
      for (const std::size_t size : sizes) {
        probe.equal(comm.recv<int>(from, 7).get(), message(from, comm.rank(), 7, size));
      }
      for (const std::size_t size : sizes) {
        Ints roomy(size + 1, -1);
        probe.equal(comm.recv_into(roomy, from).get(), size);
        probe.equal(roomy.back(), -1);
        roomy.pop_back();
        probe.equal(roomy, message(from, comm.rank(), 0, size));
      }
    }
    when_all(std::move(sends)).get();
  });
}

TEST_CASE("receives that are posted first match in the order of posting") {
  check(2, [](Comm& comm, Probe& probe) {
    const int peer = 1 - comm.rank();
    const auto message = [](int i) { return counting(i, i % 5 == 0 ? largest_small + 9 : 2); };
    std::vector<Future<Ints>> receives;
    for (int i = 0; i != 40; ++i) receives.push_back(comm.recv<int>(peer, INT32_MAX));
    comm.barrier().get();
    for (int i = 0; i != 40; ++i) (void)comm.send(message(i), peer, INT32_MAX);
    int i = 0;
    for (auto& receive : receives) probe.equal(receive.get(), message(i++));
  });
}

TEST_CASE("small sends complete with no receive while the peer holds under 1 MiB") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    std::size_t round = 0;
    // Later rounds show that reading gives the allowance back.
    for (const std::size_t size : {largest_small, 250UL, largest_small - 1, largest_small}) {
      const auto messages = static_cast<int>(((MiB - 1) / (size * sizeof(int))) + 1);
      if (comm.rank() == 0) {
        Ints reused(size);
        for (int i = 0; i != messages; ++i) {
          std::iota(reused.begin(), reused.end(), i);
          comm.send_from(reused, 1).get();
        }
        probe.signal(round);
      } else {
        probe.await(round);
        bool intact = true;
        for (int i = 0; i != messages; ++i) intact &= comm.recv<int>(0).get() == counting(i, size);
        probe.holds(intact);
      }
      comm.barrier().get();
      ++round;
    }
  });
}

TEST_CASE("a large send waits for its receive and so do small ones past the allowance") {
  check(2, [](Comm& comm, Probe& probe) {
    constexpr int flood = 64;
    if (comm.rank() == 0) {
      auto large = comm.send(counting(0, largest_small + 1), 1, 1);
      Future<void> last;
      for (int i = 0; i != flood; ++i) last = comm.send(counting(i, largest_small), 1);
      probe.holds(!large.wait_for(20ms));
      probe.holds(!last.ready());
      probe.signal(0);
      large.get();
      last.get();
    } else {
      probe.await(0);
      for (int i = 0; i != flood; ++i) {
        probe.equal(comm.recv<int>(0).get(), counting(i, largest_small));
      }
      probe.equal(comm.recv<int>(0, 1).get(), counting(0, largest_small + 1));
    }
  });
}

TEST_CASE("neither a collective nor an unreceived tag holds up a message or the reverse") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    const int peer = 1 - comm.rank();
    const Ints large = counting(1, MiB / 2);
    constexpr int flood = 40;
    auto unreceived = comm.send_from(large, peer, 1);
    for (int i = 0; i != flood; ++i) (void)comm.send(counting(i, largest_small), peer, 2);
    auto unmatched = comm.recv<int>(peer, 3);
    probe.equal(comm.all_reduce(1).get(), 2);

    Future<Ints> one_sided;
    if (comm.rank() == 0) one_sided = comm.all_reduce(large, Op::max);
    for (const Ints& message : {Ints{5}, large}) {
      auto sent = comm.send(message, peer, 4);
      probe.equal(comm.recv<int>(peer, 4).get(), message);
      sent.get();
    }
    if (comm.rank() == 1) one_sided = comm.all_reduce(large, Op::max);
    probe.equal(one_sided.get(), large);

    (void)comm.send(Ints{3}, peer, 3);
    probe.equal(unmatched.get(), {3});
    probe.equal(comm.recv<int>(peer, 1).get(), large);
    for (int i = 0; i != flood; ++i) {
      probe.equal(comm.recv<int>(peer, 2).get(), counting(i, largest_small));
    }
  });
}

TEST_CASE("small sends arrive though their sender has returned") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    if (comm.rank() == 0) {
      for (int i = 0; i != 16; ++i) comm.send(counting(i, largest_small), 1).get();
      probe.signal(0);
      return;
    }
    probe.await(0);
    for (int i = 0; i != 16; ++i) probe.equal(comm.recv<int>(0).get(), counting(i, largest_small));
  });
}

TEST_CASE("close finishes what was posted and fails unmatched receives alone") {
  // A receive from a rank that has closed fails the job if it is noticed before its own rank
  // closes. A thread may notice at any time, so then only the rank that closes first has one.
  enum Event : std::uint8_t { has_posted, has_closed };
  const Progress progress = GENERATE(Progress::thread, Progress::caller);
  check(2, {.progress = progress}, [&](Comm& comm, Probe& probe) {
    const int peer = 1 - comm.rank();
    std::optional<Future<Ints>> from_peer;
    if (comm.rank() == 0 || progress == Progress::caller) from_peer = comm.recv<int>(peer, 9);
    auto from_self = comm.recv<int>(comm.rank(), 9);
    auto matched = comm.recv<int>(peer);
    auto sent = comm.send(counting(0, MiB), peer);
    (void)comm.send(Ints{1}, peer, 5);  // Nobody ever receives it.
    auto sum = comm.all_reduce(1);
    probe.signal(has_posted);
    probe.await(has_posted, 2);
    probe.await(has_closed, comm.rank());
    auto closed = comm.close();
    probe.signal(has_closed);
    probe.refuses([&] { return comm.barrier(); }, "closed");
    closed.get();
    probe.holds(matched.ready() && sent.ready() && sum.ready());
    if (from_peer) {
      probe.holds(from_peer->ready());
      probe.mentions(error_of([&] { return from_peer->get(); }), "PeerError");
    }
    probe.mentions(error_of([&] { return from_self.get(); }), "tag 9");
    probe.equal(matched.get(), counting(0, MiB));
    probe.equal(sum.get(), 2);
    probe.equal(error_of([&] { comm.close().get(); }), "no error");
  });
}

}  // namespace
}  // namespace contract
