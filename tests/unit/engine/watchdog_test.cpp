#include "engine/diagnosis/watchdog.hpp"

#include <array>
#include <deque>
#include <numeric>
#include <set>
#include <stdexcept>

#include "support/catch.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;
using namespace std::chrono_literals;

namespace {

constexpr int crowd = 256;

struct NoNetwork final : Network {
  StreamWriter& writer(const LinkId& /*link*/) override { throw std::logic_error("no links"); }
  StreamReader* reader(const LinkId& /*link*/) override { return nullptr; }
  void release(GroupId /*group*/) override {}
  void cancel_zero_copy() override {}
  void send_notice(int /*rank*/, Bytes /*notice*/) override {}
  [[nodiscard]] bool backed_up(int /*rank*/) const override { return false; }
};

struct WaitForAll final : Activity {
  using Activity::Activity;

  Step advance() override { return {false, true}; }
  void add_waits(std::vector<LinkWait>& waits) const override {
    for (const int rank : members_.job_ranks) {
      waits.push_back({{0, Lane::collectives, rank}, WaitFor::room});
    }
  }
  void abandon(const SharedFailure& /*failure*/) override {}
  [[nodiscard]] bool pending() const override { return true; }
  [[nodiscard]] std::uint64_t progress() const override { return 0; }
  [[nodiscard]] std::string describe() const override { return "a wait"; }
  void on_stalled() override {}
};

/// A rank that waits for all, and gets no answers.
struct StalledRank {
  StalledRank(int rank, const Options& options, std::function<void(int, const Query&)> ask)
      : members{0, std::vector<int>(crowd), rank},
        watchdog(network, departed, rank, crowd, options,
                 {std::move(ask), [](const std::string&) {}}) {
    std::iota(members.job_ranks.begin(), members.job_ranks.end(), 0);
  }

  void tick() { watchdog.tick(busy, Watchdog::period); }

  NoNetwork network;
  std::set<int> departed;
  GroupMembers members;
  WaitForAll activity{members};
  std::array<Activity*, 1> busy{&activity};
  Watchdog watchdog;
};

}  // namespace

TEST_CASE("a wait that the network will end is part of no cycle") {
  Answers answers(2);
  for (const int rank : {0, 1}) {
    answers[static_cast<std::size_t>(rank)] =
        Status{{}, "in a call", {1 - rank}, {.started = 2, .finished = 1, .calls = {}}, true};
  }
  CHECK(status_table(answers).ends_with("a cycle of waits: rank 0 -> rank 1 -> rank 0"));

  SECTION("by a sender's own word") { answers[0]->sends_to = {1}; }
  SECTION("since the sender has finished that call") { answers[1]->group.finished = 0; }
  const std::string table = status_table(answers);
  CHECK(table.find("cycle") == std::string::npos);
  CHECK(table.find("data is on its way for") != std::string::npos);
}

TEST_CASE("a rank that waits for hundreds asks a few at a time and each in turn") {
  std::multiset<int> asked;
  StalledRank rank(5, {.op_timeout = {}, .stall_warning = {}},
                   [&](int other, const Query&) { asked.insert(other); });
  for (int ticks = 0; ticks != 10'000 && asked.size() < crowd; ++ticks) {
    const std::size_t before = asked.size();
    rank.tick();
    REQUIRE(asked.size() - before <= 4);
  }
  CHECK(std::set(asked.begin(), asked.end()).size() == crowd);
}

TEST_CASE("of hundreds of ranks that stall together only a few ask all") {
  const Options options =
      GENERATE(Options{.op_timeout = {}, .stall_warning = 1s},
               Options{.op_timeout = 1s, .stall_warning = {}}, Options{.mode = Mode::send_first});
  const int stride = GENERATE(1, 2, 3);
  std::set<int> askers;
  std::vector<std::pair<int, Query>> in_transit;
  std::deque<StalledRank> ranks;
  for (int rank = stride - 1; rank < crowd; rank += stride) {
    ranks.emplace_back(rank, options, [&, rank](int other, const Query& query) {
      if (query.round != 0 && other == rank) in_transit.emplace_back(rank, query);
    });
  }
  try {
    for (Duration time{}; time < 1900ms; time += Watchdog::period) {
      for (StalledRank& rank : ranks) rank.tick();
      for (const auto& [from, query] : std::exchange(in_transit, {})) {
        askers.insert(from);
        for (StalledRank& rank : ranks) rank.watchdog.on_query(from, query, rank.busy);
      }
    }
  } catch (const FailureFound&) {
    CHECK(options.op_timeout == 1s);
  }
  CHECK(!askers.empty());
  CHECK(askers.size() <= 4);
}
