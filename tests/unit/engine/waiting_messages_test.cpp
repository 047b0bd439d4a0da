// Where messages wait: the sender's backlog, the receiver's store, and the memory under both.

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <memory_resource>
#include <optional>
#include <random>
#include <vector>

#include "engine/messages/backlog.hpp"
#include "engine/messages/recycler.hpp"
#include "engine/messages/unexpected_messages.hpp"
#include "support/catch.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

class CountedMemory final : public std::pmr::memory_resource {
 public:
  /// With what a `Recycler` and `malloc` would add to each block.
  std::size_t held = 0;
  std::size_t allocations = 0;

 private:
  static std::size_t cost(std::size_t bytes) {
    return (Recycler::grains_in(bytes) * Recycler::grain) + 16;
  }

  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    held += cost(bytes);
    ++allocations;
    return std::pmr::new_delete_resource()->allocate(bytes, alignment);
  }
  void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override {
    held -= cost(bytes);
    std::pmr::new_delete_resource()->deallocate(block, bytes, alignment);
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }
};

struct PlainMessage {
  MessageHeader header{};
  std::vector<std::byte> body;
};

PlainMessage one_byte_message(std::int64_t tag, std::uint64_t id) {
  return {{{.tag = tag, .count = 1, .id = id}, {}}, {static_cast<std::byte>(id)}};
}

/// Mostly tiny, but of every kind, and with numbers of every length.
PlainMessage random_message(std::mt19937_64& random, std::int64_t tag, std::uint64_t id) {
  const auto any_number = [&] {
    const auto shift = random() % 64;
    return random() >> shift;
  };
  PlainMessage message = one_byte_message(tag, id);
  Envelope& envelope = message.header.envelope;
  if (random() % 8 == 0) {
    envelope.type = Envelope::Type::announce;
    envelope.element_type = DType::float64;
    envelope.element_bytes = static_cast<std::uint32_t>(any_number());
    envelope.count = any_number();
    message.body.clear();
  } else {
    envelope.count = random() % 8 == 0 ? random() % (3 * tiny_body_limit) : random() % 9;
    message.body.resize(envelope.count);
    std::ranges::generate(message.body, [&] { return static_cast<std::byte>(random()); });
  }
  if (random() % 16 == 0) {
    envelope.dimensions = static_cast<std::uint16_t>(random() % (Array::max_dimensions + 1));
    std::ranges::generate(message.header.lengths, any_number);
  }
  return message;
}

bool is_same_message(const MessageHeader& header, Bytes body, const PlainMessage& expected) {
  return std::ranges::equal(header.bytes(), expected.header.bytes()) &&
         std::ranges::equal(body, expected.body);
}

struct CountedStore {
  void add(const PlainMessage& plain) {
    std::ranges::copy(plain.body, message.start(plain.header).begin());
    store.add(message);
  }

  bool gives(PlainMessage expected) {
    Envelope& envelope = expected.header.envelope;
    UnexpectedMessages::Message taken(memory);
    if (!store.take(envelope.tag, taken)) return false;
    if (envelope.type == Envelope::Type::eager) envelope.id = taken.header().envelope.id;
    return is_same_message(taken.header(), taken.body(), expected);
  }

  CountedMemory memory;
  UnexpectedMessages store{memory, memory};
  UnexpectedMessages::Message message{memory};
};

constexpr std::size_t flood_size = 50'000;
constexpr std::size_t most_bytes_each = 24;

/// One tag, a few in turn, and all different: rising, falling, and long in no order.
std::vector<std::vector<std::int64_t>> tags_of_floods() {
  std::vector<std::vector<std::int64_t>> floods(5);
  for (std::int64_t i = 0; i != flood_size; ++i) {
    floods[0].push_back(7);
    floods[1].push_back(i % 3);
    floods[2].push_back(i);
    floods[3].push_back(INT32_MAX - i);
    floods[4].push_back(i * 1'234'567'891 % INT32_MAX);
  }
  return floods;
}

TEST_CASE("unexpected messages come out whole and in order for each tag") {
  const std::uint64_t seed = GENERATE(range(0U, 12U));
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  std::vector<std::int64_t> tags{0, INT64_MAX, INT64_MIN};
  tags.resize(std::array{1U, 3U, 20U, 2000U}[seed % 4]);
  for (std::size_t i = 3; i < tags.size(); ++i) tags[i] = static_cast<int>(random() % 100'000);

  CountedStore counted;
  std::multimap<std::int64_t, PlainMessage> model;
  constexpr std::uint64_t steps = 6000;
  for (std::uint64_t step = 0; step < steps || !model.empty(); ++step) {
    const std::int64_t tag = tags[random() % tags.size()];
    const bool growing = step % 3000 < 2000;
    if (step < steps && random() % 4 < (growing ? 3U : 1U)) {
      counted.add(model.emplace(tag, random_message(random, tag, step))->second);
    } else if (model.contains(tag)) {
      REQUIRE(counted.gives(model.extract(model.lower_bound(tag)).mapped()));
    } else {
      REQUIRE(!counted.store.take(tag, counted.message));
    }
    REQUIRE(counted.store.lowest_tag() ==
            (model.empty() ? std::nullopt : std::optional(model.begin()->first)));
  }
  CHECK(counted.memory.held == 0);
}

TEST_CASE("an unexpected message of one byte takes at most 24 whatever the tags") {
  for (const auto& tags : tags_of_floods()) {
    CAPTURE(tags[1]);
    CountedStore counted;
    for (std::size_t i = 0; i != flood_size; ++i) counted.add(one_byte_message(tags[i], i));
    CHECK(counted.memory.held <= flood_size * most_bytes_each);

    // The few that are left, all over the store, must not hold on to the memory of the rest.
    constexpr std::size_t one_left_in = 50;
    for (std::size_t i = 0; i != flood_size; ++i) {
      if (i % one_left_in != 0) counted.store.take(tags[i], counted.message);
    }
    CHECK(counted.memory.held <= flood_size / one_left_in * most_bytes_each);
  }
}

TEST_CASE("a backlog gives its messages back whole and in order") {
  const std::uint64_t seed = GENERATE(range(0U, 4U));
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  CountedMemory memory;
  Backlog backlog(memory, memory);
  Request request;
  std::deque<std::pair<PlainMessage, Request*>> model;
  constexpr std::uint64_t steps = 6000;
  for (std::uint64_t step = 0; step < steps || !model.empty(); ++step) {
    const bool growing = step % 600 < 200;
    if (step < steps && random() % 4 < (growing ? 3U : 1U)) {
      const auto tag = static_cast<std::int64_t>(random());
      auto& [message, owner] = model.emplace_back(random_message(random, tag, step), nullptr);
      if (random() % 32 == 0) {
        owner = &request;
        backlog.push_in_place(message.header.bytes(), message.body, request);
      } else {
        backlog.push_copy(message.header.bytes(), message.body);
      }
    } else if (!model.empty()) {
      const auto& [expected, owner] = model.front();
      MessageHeader header{};
      const Backlog::Front front = backlog.front(header);
      REQUIRE(is_same_message(header, front.body, expected));
      REQUIRE(front.request == owner);
      if (owner != nullptr) REQUIRE(front.body.data() == expected.body.data());
      REQUIRE(backlog.pop() == owner);
      model.pop_front();
    }
    REQUIRE(backlog.empty() == model.empty());
  }
  CHECK(memory.held == 0);
}

TEST_CASE("a message of one byte takes at most 24 in a backlog whatever the tags") {
  constexpr std::uint64_t late_in_a_long_job = 10'000'000'000;
  for (const auto& tags : tags_of_floods()) {
    CAPTURE(tags[1]);
    CountedMemory memory;
    Backlog backlog(memory, memory);
    for (std::size_t i = 0; i != flood_size; ++i) {
      const PlainMessage message = one_byte_message(tags[i], late_in_a_long_job + i);
      backlog.push_copy(message.header.bytes(), message.body);
    }
    CHECK(memory.held <= flood_size * most_bytes_each);
  }
}

TEST_CASE("a recycler gives back a flood and then still recycles blocks of another size") {
  CountedMemory memory;
  {
    Recycler recycler(memory);
    const auto use = [&](std::size_t count, std::size_t bytes) {
      std::vector<void*> blocks(count);
      for (void*& block : blocks) block = recycler.allocate(bytes);
      for (void* block : blocks) recycler.deallocate(block, bytes);
    };
    use(10'000, 512);
    use(100, 64 * KiB);
    CHECK(memory.held < Recycler::most_spare_bytes * 11 / 10);

    use(100, 200);
    const std::size_t before = memory.allocations;
    use(100, 200);
    CHECK(memory.allocations == before);
  }
  CHECK(memory.held == 0);
}

}  // namespace
