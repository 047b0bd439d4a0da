// Groups: how `split` orders them, and that each lives and progresses by itself.

#include <array>
#include <vector>

#include "contract/harness.hpp"
#include "support/catch.hpp"
#include "support/resources.hpp"

namespace contract {
namespace {

using Ints = std::vector<int>;

TEST_CASE("split orders its ranks by key and then by rank") {
  check_with_and_without_thread(5, [](Comm& comm, Probe& probe) {
    const std::array colors{7, -3, 7, 7, 0};
    const std::array keys{5, 0, -1, 5, 0};
    const std::array<Ints, 5> members{{{2, 0, 3}, {1}, {2, 0, 3}, {2, 0, 3}, {4}}};
    const Ints& expected = members[rank_of(comm)];
    Comm group = comm.split(colors[rank_of(comm)], keys[rank_of(comm)]).get();
    probe.equal(world_of(group), expected.size());
    probe.equal(expected.at(rank_of(group)), comm.rank());
    probe.equal(group.all_gather(Ints{comm.rank()}).get(), expected);
  });
}

TEST_CASE("groups progress independently and keep their messages apart") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    auto first_split = comm.split(0, 0);
    auto second_split = comm.split(0, 0);
    Comm first = first_split.get();
    Comm second = second_split.get();
    const int peer = 1 - comm.rank();
    first.send(Ints{1}, peer).get();
    second.send(Ints{2}, peer).get();
    probe.equal(second.recv<int>(peer).get(), {2});
    probe.equal(first.recv<int>(peer).get(), {1});

    Future<Ints> stuck;
    if (comm.rank() == 0) stuck = first.all_reduce(Ints(MiB, 1));
    probe.equal(second.all_reduce(Ints(MiB, 2)).get(), Ints(MiB, 4));
    probe.equal(comm.all_reduce(3).get(), 6);
    if (comm.rank() == 1) stuck = first.all_reduce(Ints(MiB, 1));
    probe.equal(stuck.get(), Ints(MiB, 2));
  });
}

TEST_CASE("groups nest and outlive their parents") {
  check_with_and_without_thread(6, [](Comm& comm, Probe& probe) {
    const int rank = comm.rank();
    Comm half = comm.split(rank / 3, 0).get();
    Comm part = half.split(half.rank() / 2, 0).get();
    {
      const Comm gone = std::move(comm);
    }
    half.close().get();
    const std::array<Ints, 6> members{{{0, 1}, {0, 1}, {2}, {3, 4}, {3, 4}, {5}}};
    probe.equal(part.all_gather(Ints{rank}).get(), members[static_cast<std::size_t>(rank)]);
  });
}

TEST_CASE("a group that one rank never takes still closes on the others") {
  check(3, [](Comm& comm, Probe& probe) {
    {
      Future<Comm> group = comm.split(0, 0);
      if (comm.rank() == 1) group.wait();
      if (comm.rank() == 2) group.get().close().get();
    }
    probe.equal(comm.all_reduce(1).get(), 3);
  });
}

TEST_CASE("groups come and go without using anything up") {
  check(3, [](Comm& comm, Probe& probe) {
    (void)comm.split(0, 0);
    int total = 0;
    for (int i = 0; i != 150; ++i) total += comm.split(0, i).get().all_reduce(1).get();
    probe.equal(total, 450);
  });
}

TEST_CASE("idle groups hold no descriptors and little memory") {
  check(2, [](Comm& comm, Probe& probe) {
    constexpr std::size_t count = 200;
    const int peer = 1 - comm.rank();
    Ints x(100'000);
    std::vector<Comm> groups;
    const auto add_groups = [&](std::size_t more) {
      while (more-- != 0) {
        Comm& group = groups.emplace_back(comm.split(0, 0).get());
        group.barrier().get();
        group.all_reduce_into(x, x).get();
        group.send(Ints{1}, peer).get();
        group.recv<int>(peer).get();
      }
      return std::pair(support::count_descriptors(), support::shared_file_bytes());
    };
    const auto [descriptors, bytes] = add_groups(20);
    const auto [more_descriptors, more_bytes] = add_groups(count);
    probe.equal(more_descriptors, descriptors);
    probe.holds(more_bytes <= bytes + (count * 16 * KiB) + (2 * MiB));
  });
}

TEST_CASE("groups that come and go reuse their memory, and leave unread messages behind") {
  check(3, [](Comm& comm, Probe& probe) {
    const auto churn = [&](int rounds) {
      for (int round = 0; round != rounds; ++round) {
        Comm group = comm.split(0, (comm.rank() + round) % 3).get();
        const int right = (group.rank() + 1) % 3;
        group.send(Ints{round}, right, 0).get();
        group.send(Ints(round % 10 == 0 ? 15'000 : 1), right, 1).get();
        if (round % 4 != 0) probe.equal(group.recv<int>((group.rank() + 2) % 3).get(), {round});
        probe.equal(group.all_reduce(round).get(), 3 * round);
        group.close().get();
      }
      return support::shared_file_bytes();
    };
    const std::size_t bytes = churn(10);
    probe.holds(churn(200) <= bytes + (256 * KiB));
  });
}

TEST_CASE("a receive among a thousand idle ones is served") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    std::vector<Comm> groups;
    std::vector<Future<Ints>> received;
    for (int i = 0; i != 1000; ++i) {
      groups.push_back(comm.split(0, 0).get());
      received.push_back(groups.back().recv<int>(1 - comm.rank()));
    }
    bool right = true;
    for (std::size_t turn = 0; turn != groups.size(); ++turn) {
      const std::size_t i = turn * 7 % groups.size();
      groups[i].send(Ints{static_cast<int>(i)}, 1 - comm.rank()).get();
      right &= received[i].get() == Ints{static_cast<int>(i)};
    }
    probe.holds(right);
  });
}

TEST_CASE("a group that runs ahead on a shared link waits for its reader") {
  check_once(2, {.transport = Transport::tcp}, [](Comm& comm, Probe& probe) {
    Comm ahead = comm.split(0, 0).get();
    Comm other = comm.split(0, 0).get();
    Ints x(10 * MiB, comm.rank() == 0 ? 5 : 0);
    Future<void> sent;
    if (comm.rank() == 0) sent = ahead.broadcast_into(x, 0);
    for (int i = 0; i != 500; ++i) other.barrier().get();
    probe.holds(ahead.bytes_sent() < 10 * MiB);
    other.barrier().get();
    (comm.rank() == 0 ? std::move(sent) : ahead.broadcast_into(x, 0)).get();
    probe.holds(x == Ints(x.size(), 5));
  });
}

}  // namespace
}  // namespace contract
