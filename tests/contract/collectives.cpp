// Every collective in every form: which elements end up where.

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "contract/harness.hpp"
#include "support/catch.hpp"
#include "support/processors.hpp"

namespace contract {
namespace {

using Longs = std::vector<std::int64_t>;
using Counts = std::vector<std::size_t>;

constexpr std::int64_t untouched = -1;

/// No two owners and no two places hold the same value.
Longs values_of(std::size_t owner, std::size_t count) {
  Longs values(count);
  std::iota(values.begin(), values.end(), static_cast<std::int64_t>((owner + 1) << 32U));
  return values;
}

Longs sum_below(std::size_t ranks, std::size_t count) {
  Longs sum(count);
  for (std::size_t i = 0; i != count; ++i) {
    sum[i] = static_cast<std::int64_t>(((ranks * (ranks + 1) / 2) << 32U) + (ranks * i));
  }
  return sum;
}

void append(Longs& whole, const Longs& part) {
  whole.insert(whole.end(), part.begin(), part.end());
}

/// One rank's run through the collectives, for arrays of `count` elements.
class EveryCollective {
 public:
  EveryCollective(Comm& comm, Probe& probe, std::size_t count, int root)
      : comm_(comm), probe_(probe), count_(count), root_(root) {}

  void run() {
    probe_.context("count " + std::to_string(count_) + ", root " + std::to_string(root_));
    all_reduce();
    reduce();
    reduce_scatter();
    exclusive_scan();
    broadcast();
    scatter();
    gather_even_chunks();
    gather_any_lengths();
    all_to_all_equal_parts();
    all_to_all_any_lengths();
    probe_.equal(mine_, values_of(rank_, count_));
  }

 private:
  static Longs blank(std::size_t count) { return Longs(count, untouched); }
  [[nodiscard]] Longs on_root(const Longs& values) const { return is_root_ ? values : Longs(); }
  /// Zero for some ranks.
  [[nodiscard]] std::size_t uneven(std::size_t index) const {
    return count_ * (index % 3) / world_;
  }

  void all_reduce() {
    probe_.equal(comm_.all_reduce(mine_).get(), sum_);
    Longs out = blank(count_);
    comm_.all_reduce_into(mine_, out).get();
    probe_.equal(out, sum_);
    out = mine_;
    comm_.all_reduce_into(out, out).get();
    probe_.equal(out, sum_);
  }

  void reduce() {
    probe_.equal(comm_.reduce(mine_, root_).get(), on_root(sum_));
    Longs out = on_root(blank(count_));
    comm_.reduce_into(mine_, out, root_).get();
    probe_.equal(out, on_root(sum_));
    out = mine_;
    comm_.reduce_into(out, out, root_).get();
    probe_.equal(out, is_root_ ? sum_ : mine_);
  }

  void reduce_scatter() {
    const Longs expected = copy_of(chunk_of(sum_, comm_));
    probe_.equal(comm_.reduce_scatter(mine_).get(), expected);
    Longs out = blank(expected.size());
    comm_.reduce_scatter_into(mine_, out).get();
    probe_.equal(out, expected);

    Longs whole = mine_;
    comm_.reduce_scatter_into(whole, chunk_of(whole, comm_)).get();
    Longs only_chunk_changed = mine_;
    std::ranges::copy(expected, chunk_of(only_chunk_changed, comm_).begin());
    probe_.equal(whole, only_chunk_changed);
  }

  void exclusive_scan() {
    const Longs expected = sum_below(rank_, count_);
    probe_.equal(comm_.exclusive_scan(mine_).get(), expected);
    Longs out = blank(count_);
    comm_.exclusive_scan_into(mine_, out).get();
    probe_.equal(out, expected);
    out = mine_;
    comm_.exclusive_scan_into(out, out).get();
    probe_.equal(out, expected);
  }

  void broadcast() {
    probe_.equal(comm_.broadcast(is_root_ ? mine_ : blank(rank_), root_).get(), roots_);
    Longs buffer = mine_;
    comm_.broadcast_into(buffer, root_).get();
    probe_.equal(buffer, roots_);
  }

  void scatter() {
    const Longs expected = copy_of(chunk_of(roots_, comm_));
    const Longs in = on_root(mine_);
    probe_.equal(comm_.scatter(in, root_).get(), expected);
    Longs out = blank(expected.size());
    comm_.scatter_into(in, out, root_).get();
    probe_.equal(out, expected);
    Longs whole = mine_;
    comm_.scatter_into(whole, chunk_of(whole, comm_), root_).get();
    probe_.equal(copy_of(chunk_of(whole, comm_)), expected);
  }

  void gather_even_chunks() {
    const Longs in = copy_of(chunk_of(sum_, comm_));
    Longs out = blank(count_);
    comm_.all_gather_into(in, out).get();
    probe_.equal(out, sum_);
    out = on_root(blank(count_));
    comm_.gather_into(in, out, root_).get();
    probe_.equal(out, on_root(sum_));

    Longs only_own = blank(count_);
    std::ranges::copy(in, chunk_of(only_own, comm_).begin());
    out = only_own;
    comm_.all_gather_into(chunk_of(out, comm_), out).get();
    probe_.equal(out, sum_);
    out = only_own;
    comm_.gather_into(chunk_of(out, comm_), out, root_).get();
    probe_.equal(out, is_root_ ? sum_ : only_own);
  }

  void gather_any_lengths() {
    Counts counts;
    Longs joined;
    std::size_t own_offset = 0;
    for (std::size_t r = 0; r != world_; ++r) {
      if (r == rank_) own_offset = joined.size();
      counts.push_back(uneven(r + 2));
      append(joined, values_of(r, counts.back()));
    }
    const Longs in = values_of(rank_, counts[rank_]);
    probe_.equal(comm_.all_gather(in).get(), joined);
    probe_.equal(comm_.gather(in, root_).get(), on_root(joined));
    Longs out = on_root(blank(joined.size()));
    comm_.gather_into(in, out, counts, root_).get();
    probe_.equal(out, on_root(joined));

    out = blank(joined.size());
    const auto own = std::span(out).subspan(own_offset, in.size());
    std::ranges::copy(in, own.begin());
    comm_.all_gather_into(own, out, std::span<const std::size_t>(counts)).get();
    probe_.equal(out, joined);
  }

  void all_to_all_equal_parts() {
    const std::size_t part = (count_ + world_ - 1) / world_;
    Longs in;
    Longs expected;
    for (std::size_t r = 0; r != world_; ++r) {
      append(in, values_of((rank_ * world_) + r, part));
      append(expected, values_of((r * world_) + rank_, part));
    }
    Longs out = blank(in.size());
    comm_.all_to_all_into(in, out).get();
    probe_.equal(out, expected);
  }

  void all_to_all_any_lengths() {
    const auto part = [this](std::size_t from, std::size_t to) {
      return values_of((from * world_) + to, uneven(from + (2 * to) + 1));
    };
    std::vector<Longs> parts;
    Counts send_counts;
    Counts recv_counts;
    Longs in;
    Longs expected;
    for (std::size_t r = 0; r != world_; ++r) {
      append(in, parts.emplace_back(part(rank_, r)));
      append(expected, part(r, rank_));
      send_counts.push_back(parts.back().size());
      recv_counts.push_back(part(r, rank_).size());
    }
    const std::vector<Longs> received = comm_.all_to_all(parts).get();
    probe_.equal(received.size(), world_);
    for (std::size_t r = 0; r != received.size(); ++r) probe_.equal(received[r], part(r, rank_));
    Longs out = blank(expected.size());
    comm_.all_to_all_into(in, send_counts, out, recv_counts).get();
    probe_.equal(out, expected);
  }

  Comm& comm_;
  Probe& probe_;
  std::size_t count_;
  int root_;
  std::size_t rank_ = rank_of(comm_);
  std::size_t world_ = world_of(comm_);
  bool is_root_ = comm_.rank() == root_;
  Longs mine_ = values_of(rank_, count_);
  Longs roots_ = values_of(static_cast<std::size_t>(root_), count_);
  Longs sum_ = sum_below(world_, count_);
};

RankBody every_collective(Counts counts) {
  return [counts = std::move(counts)](Comm& comm, Probe& probe) {
    int root = comm.world() - 1;
    for (const std::size_t count : counts)
      EveryCollective(comm, probe, count, root++ % comm.world()).run();
  };
}

TEST_CASE("every collective works in every form on short arrays") {
  for (const int world : {1, 2, 3, 4, 5}) {
    for (const Algorithm algorithm : all_algorithms) {
      check(world, {.algorithm = algorithm},
            every_collective({0, 1, static_cast<std::size_t>(world - 1), 37}));
    }
  }
}

TEST_CASE("every collective works in every form on arrays of several slices") {
  for (const Algorithm algorithm : all_algorithms) {
    check(3, {.algorithm = algorithm}, every_collective({5'003, 200'003}));
  }
  check(2, every_collective({140'001}));
}

TEST_CASE("every collective works with the slices and copies of each processor") {
  const AsIfOn processor(GENERATE(from_range(processors)));
  for (const int world : {2, 3}) check_once(world, {}, every_collective({140'001}));
}

TEST_CASE("every collective works in the other modes and through the smallest pipes") {
  for (const int world : {2, 3, 4}) {
    check(world, {.mode = Mode::send_first}, every_collective({1, 37}));
    check(world, {.mode = Mode::even_odd, .pipe_bytes = 64 * KiB}, every_collective({1, 50'001}));
  }
  check(3, {.pipe_bytes = 4 * KiB}, every_collective({20'001}));
}

TEST_CASE("every collective works in worlds that choose other planners") {
  check(9, every_collective({8, 40'001}));
  check(17, every_collective({37}));
}

TEST_CASE("every collective works in a group whose ranks are not the job's") {
  check(5, [](Comm& comm, Probe& probe) {
    Comm group = comm.split(comm.rank() % 2, -comm.rank()).get();
    every_collective({1, 1'001})(group, probe);
  });
}

TEST_CASE("arrays keep their type and shape or come back flat") {
  check(2, [](Comm& comm, Probe& probe) {
    using Shorts = std::vector<std::int16_t>;
    const Array x(Shorts{1, 2, 3, 4, 5, 6}, {3, 1, 2});
    probe.equal(comm.all_reduce(x).get(), Array(Shorts{2, 4, 6, 8, 10, 12}, {3, 1, 2}));
    probe.equal(comm.reduce_scatter(x).get(),
                Array(comm.rank() == 0 ? Shorts{2, 4, 6} : Shorts{8, 10, 12}, {3}));
    probe.equal(comm.all_gather(comm.rank() == 0 ? x : Array(Shorts{7}, {})).get(),
                Array(Shorts{1, 2, 3, 4, 5, 6, 7}, {7}));
    for (const Array& sent : {x, Array(Shorts{7}, {}), Array(Shorts{}, {2, 0})}) {
      probe.equal(comm.broadcast(comm.rank() == 1 ? sent : Array(), 1).get(), sent);
    }
  });
}

/// Twelve bytes, so that pipes and slices cut it in the middle. It has no default constructor.
struct Best {
  Best(int given_score, int given_rank) : score(given_score), rank(given_rank) {}
  int score;
  int rank;
  int votes = 1;
};

Best better(const Best& a, const Best& b) {
  Best best = std::pair(a.score, a.rank) > std::pair(b.score, b.rank) ? a : b;
  best.votes = a.votes + b.votes;
  return best;
}

TEST_CASE("plain structs travel and reduce with the caller's own function") {
  for (const Algorithm algorithm : all_algorithms) {
    check(3, {.algorithm = algorithm}, [](Comm& comm, Probe& probe) {
      for (const int count : {0, 2, 70'001}) {
        std::vector<Best> mine;
        std::vector<Best> expected;
        for (int i = 0; i != count; ++i) {
          mine.emplace_back(i % 3 == comm.rank() ? i : -1, comm.rank());
          expected.emplace_back(i, i % 3).votes = 3;
        }
        probe.equal(comm.all_reduce(mine, better).get(), expected);
      }
      probe.equal(comm.all_reduce(Best(comm.rank() % 2, comm.rank()), better).get().rank, 1);
      probe.equal(comm.all_gather(std::vector{Best(5, comm.rank())}).get(),
                  {Best(5, 0), Best(5, 1), Best(5, 2)});
    });
  }
}

TEST_CASE("single values are broadcast and gathered and a rank knows its chunk") {
  check(3, [](Comm& comm, Probe& probe) {
    probe.equal(comm.broadcast(10 + comm.rank(), 2).get(), 12);
    probe.equal(comm.broadcast(Best(7, comm.rank()), 1).get().rank, 1);
    probe.equal(comm.all_gather(comm.rank()).get(), {0, 1, 2});
    probe.equal(comm.chunk(8).begin, 3 * rank_of(comm));
    probe.equal(comm.chunk(8).size(), comm.rank() == 2 ? 2U : 3U);
  });
}

TEST_CASE("many buffers reduce as one call") {
  check(4, [](Comm& comm, Probe& probe) {
    std::vector<Longs> buffers;
    comm.all_reduce_many_into(buffers).get();
    for (std::size_t i = 0; i != 200; ++i) buffers.push_back(values_of(rank_of(comm), i % 40));
    comm.all_reduce_many_into(buffers).get();
    for (std::size_t i = 0; i != 200; ++i) probe.equal(buffers[i], sum_below(4, i % 40));
  });
}

TEST_CASE("bytes_sent counts a group's own payload once for each receiver") {
  check(4, [](Comm& comm, Probe& probe) {
    Comm pair = comm.split(comm.rank() / 2, 0).get();
    comm.barrier().get();
    probe.equal(comm.bytes_sent(), 0);
    comm.all_reduce(Longs(MiB / 8)).get();
    probe.equal(comm.bytes_sent(), 3 * MiB / 2);
    comm.all_gather(Longs(5)).get();
    probe.equal(comm.bytes_sent(), (3 * MiB / 2) + (3 * 40));

    auto received = pair.recv<std::int64_t>(1 - pair.rank());
    pair.send(Longs(3), 1 - pair.rank()).get();
    received.get();
    probe.equal(pair.bytes_sent(), 24);
    probe.equal(comm.bytes_sent(), (3 * MiB / 2) + (3 * 40));
  });
}

}  // namespace
}  // namespace contract
