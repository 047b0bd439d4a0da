#include "transport/shm/shm_ring.hpp"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/processors.hpp"

using namespace uvcoll::detail;

namespace {

/// Ordinary memory in place of a mapping, so that ThreadSanitizer sees both sides use it.
class RingMemory {
 public:
  explicit RingMemory(std::size_t capacity)
      : pages_((sizeof(ShmRingHeader) + capacity) / sizeof(Page)) {}

  MutableBytes bytes() { return std::as_writable_bytes(std::span(pages_)); }

 private:
  struct alignas(ShmRingHeader) Page {
    std::array<std::byte, alignof(ShmRingHeader)> bytes;
  };

  std::vector<Page> pages_;
};

enum Side : std::uint8_t { writer_side, reader_side };

/// Where the two sides sleep. It tells a lost wake-up from a slow peer without a clock.
class Sleepers {
 public:
  Doorbell doorbell_of(Side side) {
    return [this, side] { change([&] { rung_[side] = true; }); };
  }

  /// False if nobody is left to ring.
  bool sleep(Side side) {
    std::unique_lock lock(mutex_);
    idle_[side] = true;
    changed_.notify_all();
    const auto other = static_cast<std::size_t>(1 - side);
    changed_.wait(lock, [&] { return rung_[side] || (idle_[other] && !rung_[other]); });
    idle_[side] = !rung_[side];
    return std::exchange(rung_[side], false);
  }

  void leave(Side side) {
    change([&] {
      idle_[side] = true;
      left_[side] = true;
    });
  }

 private:
  template <class Change>
  void change(Change apply) {
    const std::scoped_lock lock(mutex_);
    apply();
    for (const Side side : {writer_side, reader_side}) rung_[side] = rung_[side] && !left_[side];
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::array<bool, 2> rung_{};
  std::array<bool, 2> idle_{};
  std::array<bool, 2> left_{};
};

/// From 1 to `most`, with every order of magnitude as likely.
std::size_t random_size(std::mt19937_64& random, std::size_t most) {
  return 1 + (random() % std::max<std::size_t>(1, most >> (random() % 12)));
}

std::vector<std::byte> random_stream(std::uint64_t seed, std::size_t size) {
  std::mt19937_64 random(seed);
  std::vector<std::uint64_t> words(size / sizeof(std::uint64_t));
  std::ranges::generate(words, random);
  const Bytes bytes = std::as_bytes(std::span(words));
  return {bytes.begin(), bytes.end()};
}

/// Moves `size` bytes as a rank's loop would: it arms, looks once more, and only then sleeps.
template <class Move, class Arm>
void pump(Sleepers& sleepers, Side side, std::size_t size, Move move, Arm arm) {
  for (std::size_t done = 0; done != size;) {
    std::size_t moved = move(done);
    if (moved == 0) {
      arm();
      moved = move(done);
    }
    if (moved == 0 && !sleepers.sleep(side)) break;
    done += moved;
  }
  sleepers.leave(side);
}

}  // namespace

TEST_CASE("two threads pass a stream through the ring, sleeping when they must") {
  const std::size_t capacity = GENERATE(4 * KiB, 64 * KiB);
  const std::size_t largest = GENERATE(std::size_t{100}, 3 * KiB, 200 * KiB);
  const std::uint64_t seed = GENERATE(1U, 2U, 3U);
  CAPTURE(capacity, largest, seed);
  const AsIfOn processor(processors.at(seed - 1));
  const std::vector<std::byte> sent = random_stream(seed, std::min(2 * MiB, largest * KiB));
  std::vector<std::byte> received(sent.size());

  RingMemory memory(capacity);
  Sleepers sleepers;
  std::thread writing([&] {
    ShmRingWriter writer(memory.bytes(), sleepers.doorbell_of(reader_side));
    std::mt19937_64 random(seed + 100);
    Interests unused;
    const auto write = [&](std::size_t done) {
      const Bytes part =
          Bytes(sent).subspan(done, std::min(sent.size() - done, random_size(random, largest)));
      const std::size_t head = std::min(part.size(), random_size(random, 600) - 1);
      return writer.write(part.first(head), part.subspan(head), ZeroCopy::allowed);
    };
    pump(sleepers, writer_side, sent.size(), write, [&] { writer.arm(WaitFor::room, unused); });
  });

  ShmRingReader reader(memory.bytes(), sleepers.doorbell_of(writer_side));
  std::mt19937_64 random(seed + 200);
  Interests unused;
  const auto read = [&](std::size_t done) {
    const std::size_t most = std::min(sent.size() - done, random_size(random, largest));
    const MutableBytes into = std::span(received).subspan(done, most);
    return random() % 2 == 0 ? reader.read(into) : reader.StreamReader::read(into);
  };
  pump(sleepers, reader_side, sent.size(), read, [&] { reader.arm(unused); });
  writing.join();

  const auto intact = std::ranges::mismatch(sent, received).in1 - sent.begin();
  CHECK(intact == std::ssize(sent));
}

TEST_CASE("the ring rings once for each sleep, and not otherwise") {
  RingMemory memory(4 * KiB);
  std::array<int, 2> rings{};
  ShmRingWriter writer(memory.bytes(), [&] { ++rings[reader_side]; });
  ShmRingReader reader(memory.bytes(), [&] { ++rings[writer_side]; });
  Interests unused;
  std::vector<std::byte> data(GENERATE(1U, 1000U));

  writer.write({}, data, ZeroCopy::forbidden);
  CHECK(rings == std::array{0, 0});
  reader.arm(unused);
  while (writer.write({}, data, ZeroCopy::forbidden) != 0) {
  }
  CHECK(rings == std::array{0, 1});
  writer.arm(WaitFor::room, unused);
  while (reader.read(data) != 0) {
  }
  CHECK(rings == std::array{1, 1});
  CHECK(writer.write({}, data, ZeroCopy::forbidden) != 0);
}
