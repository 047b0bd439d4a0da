#include "collectives/execution.hpp"

#include <algorithm>
#include <deque>
#include <uvcoll/detail/codec.hpp>
#include <vector>

#include "collectives/names.hpp"
#include "engine/messages/memory_link.hpp"
#include "support/catch.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

using Doubles = std::vector<double>;

class RecordedLink final : public MemoryLink {
 public:
  using MemoryLink::MemoryLink;

  std::size_t write(Bytes head, Bytes body, ZeroCopy zero_copy) override {
    const std::size_t taken = MemoryLink::write(head, body, zero_copy);
    if (taken > head.size()) append(payload_, body.first(taken - head.size()));
    return taken;
  }

  [[nodiscard]] Doubles payload() const {
    Doubles values(payload_.size() / sizeof(double));
    copy_bytes(reinterpret_cast<std::byte*>(values.data()), payload_);
    return values;
  }

 private:
  Encoded payload_;
};

/// Every rank's state machine, in one thread.
class Job {
 public:
  struct Rank final : Links {
    Rank(Job& owner, int number, Mode mode)
        : job(owner), rank(number), execution(*this, scratch, owner.world_, mode) {}

    StreamWriter& writer(int peer) override { return job.link(rank, peer); }
    StreamReader* reader(int peer) override { return &job.link(peer, rank); }

    Job& job;
    int rank;
    Scratch::Pool scratch;
    Execution execution;
    CachedPlan cached;
    Doubles in;
    Doubles out;
    bool finished = false;
  };

  Job(int world, Mode mode, std::size_t capacity) : world_(world) {
    for (int i = 0; i != world * world; ++i) links_.emplace_back(capacity);
    for (int rank = 0; rank != world; ++rank) ranks.emplace_back(*this, rank, mode);
  }

  RecordedLink& link(int from, int to) {
    return links_[(static_cast<std::size_t>(from) * ranks.size()) + static_cast<std::size_t>(to)];
  }

  /// Sums `inputs`. False if the ranks come to a halt instead.
  bool run(const Planner& planner, const std::vector<Doubles>& inputs,
           std::size_t slice = unsliced) {
    ++calls_;
    for (Rank& r : ranks) {
      r.in = inputs[static_cast<std::size_t>(r.rank)];
      const Chunks chunks(r.in.size(), world_);
      r.out.assign(&planner == &ring::reduce_scatter ? chunks[r.rank].size() : r.in.size(), -1);
      r.cached.use(planner, {Kind::all_reduce, element_of<double>()},
                   {r.rank, world_, 0, chunks, chunks, false, slice});
      r.execution.start({.sequence = calls_, .count = r.in.size()}, r.cached,
                        reinterpret_cast<const std::byte*>(r.in.data()),
                        reinterpret_cast<std::byte*>(r.out.data()));
      r.finished = false;
    }
    while (advance_all()) {
    }
    return std::ranges::all_of(ranks, &Rank::finished);
  }

  std::deque<Rank> ranks;

 private:
  bool advance_all() {
    bool moved = false;
    for (Rank& r : ranks) {
      const std::uint64_t before = r.execution.progress();
      r.finished = r.finished || r.execution.advance();
      moved = moved || r.execution.progress() != before;
    }
    return moved;
  }

  int world_;
  std::deque<RecordedLink> links_;
  std::uint64_t calls_ = 0;
};

std::vector<Doubles> worked_example() { return {{1, 2, 3}, {10, 20, 30}, {100, 200, 300}}; }

/// Element i of rank r is (i + 1) * 2^r, so a sum shows exactly what went into it.
std::vector<Doubles> telltale_inputs(int world, std::size_t count) {
  std::vector<Doubles> inputs(static_cast<std::size_t>(world), Doubles(count));
  for (std::size_t r = 0; r != inputs.size(); ++r) {
    for (std::size_t i = 0; i != count; ++i) inputs[r][i] = static_cast<double>((i + 1) << r);
  }
  return inputs;
}

Doubles telltale_sum(int world, std::size_t count) {
  Doubles sum = telltale_inputs(1, count)[0];
  for (double& value : sum) value *= (1 << world) - 1;
  return sum;
}

}  // namespace

TEST_CASE("the worked example sends the promised value in each step") {
  Job job(3, GENERATE(Mode::concurrent, Mode::even_odd), GENERATE(1U, 3U, 8U, 100U));
  REQUIRE(job.run(ring::all_reduce, worked_example()));
  // Two steps of reduce-scatter, then two of all-gather.
  CHECK(job.link(0, 1).payload() == Doubles{3, 202, 111, 333});
  CHECK(job.link(1, 2).payload() == Doubles{10, 33, 222, 111});
  CHECK(job.link(2, 0).payload() == Doubles{200, 110, 333, 222});
  for (const Job::Rank& rank : job.ranks) {
    CHECK(rank.out == Doubles{111, 222, 333});
    CHECK(rank.execution.bytes_sent() == 32);
  }
}

TEST_CASE("the worked example's reduce-scatter leaves each rank its chunk") {
  Job job(3, Mode::concurrent, 5);
  REQUIRE(job.run(ring::reduce_scatter, worked_example()));
  for (const Job::Rank& rank : job.ranks) {
    CHECK(rank.out == Doubles{111.0 * (rank.rank + 1)});
    CHECK(rank.execution.bytes_sent() == 16);
  }
}

TEST_CASE("all-reduces follow each other over links of a few bytes") {
  const Mode mode = GENERATE(Mode::concurrent, Mode::even_odd);
  const int world = GENERATE(2, 3, 4, 7);
  const std::size_t capacity = GENERATE(1U, 5U, 19U);
  CAPTURE(name_of(mode), world, capacity);
  Job job(world, mode, capacity);
  for (const Planner* planner :
       {&ring::all_reduce, &direct::all_reduce, &gathered::all_reduce, &tree::all_reduce,
        &leaders::gathering_all_reduce, &leaders::transposing_all_reduce, &node_ring::all_reduce,
        &halving_doubling::all_reduce, &halving_doubling::recursive_doubling}) {
    for (const std::size_t count : {0U, 1U, 23U}) {
      const std::vector<Doubles> inputs = telltale_inputs(world, count);
      REQUIRE(
          job.run(*planner, inputs, planner->slices == Planner::Slices::nothing ? unsliced : 3));
      for (const Job::Rank& rank : job.ranks) {
        REQUIRE(rank.out == telltale_sum(world, count));
        REQUIRE(rank.in == inputs[static_cast<std::size_t>(rank.rank)]);
      }
    }
  }
}

TEST_CASE("send_first halts exactly when a chunk outgrows the link") {
  constexpr std::size_t header_and_chunk = sizeof(Signature) + (10 * sizeof(double));
  Job roomy(3, Mode::send_first, header_and_chunk);
  CHECK(roomy.run(ring::all_reduce, telltale_inputs(3, 30)));

  Job tight(3, Mode::send_first, header_and_chunk - 1);
  REQUIRE_FALSE(tight.run(ring::all_reduce, telltale_inputs(3, 30)));
  for (const Job::Rank& rank : tight.ranks) {
    std::vector<PeerWait> waits;
    rank.execution.for_each_wait([&](PeerWait wait) { waits.push_back(wait); });
    REQUIRE(waits.size() == 1);
    CHECK(waits[0].peer == (rank.rank + 1) % 3);
    CHECK(waits[0].what == WaitFor::room);
  }
}

TEST_CASE("a header that differs stops a call before any payload is used") {
  Job job(2, Mode::concurrent, 7);
  REQUIRE_FALSE(job.run(ring::all_reduce, {Doubles(4, 1), Doubles(6, 1)}));
  for (const Job::Rank& rank : job.ranks) {
    const auto& disagreement = rank.execution.disagreement();
    REQUIRE(disagreement.has_value());
    CHECK(disagreement->peer == 1 - rank.rank);
    CHECK(disagreement->expected.count == rank.in.size());
    CHECK(disagreement->received.count == 10 - rank.in.size());
    CHECK(rank.out == Doubles(rank.in.size(), -1));
  }
}
