// The message stream: envelopes of every type, shapes and bodies.

#include "fuzz/lone_rank.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

constexpr Element element = element_of<std::int32_t>();

void send(LoneRank& from, int tag, std::size_t count, const CallLists& lists = {}) {
  from.post({Kind::send, element, {nullptr, count}, {}, Op::sum, 1 - from.rank, tag}, false, lists);
}

void receive(LoneRank& by, int tag, Element wanted, std::size_t room = 0) {
  by.post({Kind::recv, wanted, {}, {nullptr, room}, Op::sum, 1 - by.rank, tag}, room == 0);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  constexpr std::size_t large = (eager_limit / element.bytes) + 1;
  const bool receives_large = input.number() % 8 == 1;
  const std::array<std::size_t, 2> lengths{2, 3};
  const std::span<const std::size_t> shape(lengths);
  replay_damaged(input, {}, [&](LoneRank& rank) {
    if (rank.rank == 0) {
      send(rank, 0, 2);
      send(rank, 1, 6, {.shape = shape});
      send(rank, 9, 1);  // Never received.
      send(rank, 2, 3);
      receives_large ? send(rank, 3, large) : receive(rank, 3, element);
    } else {
      receive(rank, 0, element);
      receive(rank, 1, {1, senders_type});
      receive(rank, 2, element, 4);
      receives_large ? receive(rank, 3, element) : send(rank, 3, large);
    }
  });
  return 0;
}
