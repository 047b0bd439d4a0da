// Boards between threads that share one mapping, where ThreadSanitizer can see every access. Ranks
// sleep with no timeout, so a lost wake-up is a hang.

#include <algorithm>
#include <array>
#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

#include "collectives/board/boards.hpp"
#include "collectives/execution.hpp"
#include "support/catch.hpp"
#include "support/processors.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

constexpr std::size_t most_threads = 5;
constexpr std::size_t most_elements = 40'000;
/// It seems to have exited, which is nothing to those who read only copies from it.
constexpr int never_lends = 2;

class SharedByThreads final : public SharedMemory {
 public:
  [[nodiscard]] Traits traits() const override { return {KiB, false}; }
  [[nodiscard]] Address home_of(int rank) const override {
    return static_cast<std::size_t>(rank) * home_bytes;
  }
  Address reserve(std::size_t bytes) override { return used_.fetch_add((bytes + 127) / 128 * 128); }
  std::byte* at(Address address, std::size_t bytes) override {
    return std::as_writable_bytes(std::span(lines_)).subspan(address, bytes).data();
  }
  [[nodiscard]] std::optional<Address> address_of(Bytes buffer) const override {
    const auto offset = reinterpret_cast<std::uintptr_t>(buffer.data()) -
                        reinterpret_cast<std::uintptr_t>(lines_.data());
    return offset < lines_.size() * sizeof(Line) ? std::optional(offset) : std::nullopt;
  }
  [[nodiscard]] bool has_withdrawn(int rank) const override { return rank == never_lends; }
  void wake(int rank) override {
    ++wake_ups_of(rank);
    wake_ups_of(rank).notify_one();
  }

  std::atomic<int>& wake_ups_of(int rank) { return wake_ups_.at(static_cast<std::size_t>(rank)); }

 private:
  struct alignas(128) Line {
    std::array<std::byte, 128> bytes;
  };

  std::vector<Line> lines_ = std::vector<Line>(24 * MiB / sizeof(Line));
  std::atomic<Address> used_ = most_threads * home_bytes;
  std::array<std::atomic<int>, most_threads> wake_ups_{};
};

class BoardRank final : Links {
 public:
  BoardRank(SharedByThreads& memory, int rank, int world)
      : memory_(memory),
        rank_(rank),
        firsts_{0, world},
        boards_(memory),
        execution_(*this, scratch_, world, Mode::concurrent, &open_board()) {}

  void run(Kind kind, std::span<int> values, int root) {
    const Call call{kind, element_of<int>(), {values.data(), values.size()}, {}, Op::sum, root};
    const Chunks chunks(values.size(), firsts_[1]);
    CachedPlan cached;
    cached.prepare(call,
                   {rank_, firsts_[1], root, chunks, chunks, true, unsliced, 0, 1, Nodes(firsts_)},
                   Tuning(), {});
    auto* const bytes = reinterpret_cast<std::byte*>(values.data());
    execution_.start({++calls_, values.size(), sizeof(int), 0, root, kind}, cached, bytes, bytes);
    while (true) {
      const int seen = memory_.wake_ups_of(rank_);
      execution_.arm();
      const std::uint64_t before = execution_.progress();
      const bool is_armed = execution_.first_wait().has_value();
      if (execution_.advance()) return;
      if (is_armed && execution_.progress() == before) memory_.wake_ups_of(rank_).wait(seen);
    }
  }

 private:
  Board& open_board() {
    std::vector<Board::Member> members;
    for (int r = 0; r != firsts_[1]; ++r) members.push_back({{memory_.home_of(r)}, r});
    return boards_.open({0, firsts_[1]}, rank_, members);
  }

  StreamWriter& writer(int /*peer*/) override { throw std::logic_error("a node needs no link"); }
  StreamReader* reader(int /*peer*/) override { throw std::logic_error("a node needs no link"); }

  SharedByThreads& memory_;
  int rank_;
  std::array<int, 2> firsts_;
  Boards boards_;
  Scratch::Pool scratch_;
  Execution execution_;
  std::uint64_t calls_ = 0;
};

}  // namespace

TEST_CASE("threads: boards pass every form of post and lose no wake-up") {
  const int world = GENERATE(2, 3, static_cast<int>(most_threads));
  const AsIfOn processor(GENERATE(from_range(processors)));
  SharedByThreads memory;
  std::atomic<int> wrong = 0;
  const auto be_rank = [&](int rank) {
    BoardRank self(memory, rank, world);
    std::vector<int> ordinary(most_elements);
    constexpr std::size_t bytes = most_elements * sizeof(int);
    auto* const shared = reinterpret_cast<int*>(memory.at(memory.reserve(bytes), bytes));
    for (int call = 0; call != 600; ++call) {
      const std::array<std::size_t, 5> counts{1, 2, 100, 2000, call % 40 == 4 ? most_elements : 5};
      const bool shares = rank != never_lends && (call / 7 + rank) % 3 == 0;
      const std::span values(shares ? shared : ordinary.data(),
                             counts.at(static_cast<std::size_t>(call) % counts.size()));
      std::ranges::fill(values, call + rank);
      // Long runs of broadcasts let their root get ahead.
      const bool broadcasts = call % 200 >= 100;
      const int root = broadcasts ? call / 200 % world : 0;
      self.run(broadcasts ? Kind::broadcast : Kind::all_reduce, values, root);
      const int expected = broadcasts ? call + root : (world * call) + (world * (world - 1) / 2);
      wrong += std::ranges::count(values, expected) == std::ssize(values) ? 0 : 1;
    }
  };
  {
    std::vector<std::jthread> ranks;
    ranks.reserve(most_threads);
    for (int rank = 0; rank != world; ++rank) ranks.emplace_back(be_rank, rank);
  }
  CHECK(wrong == 0);
}
