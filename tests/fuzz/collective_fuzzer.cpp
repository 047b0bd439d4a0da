// A collective's header, the lengths that owning calls exchange, and a broadcast array's shape.

#include "collectives/names.hpp"
#include "fuzz/lone_rank.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  const auto kind = static_cast<Kind>(input.number() % static_cast<unsigned>(Kind::split));
  const std::uint8_t choices = input.number();
  const bool shaped = kind == Kind::broadcast && (choices & 1U) != 0;
  const int root = has_root(kind) && (choices & 2U) != 0 ? 1 : 0;
  const Options options{.algorithm =
                            static_cast<Algorithm>((choices / 4U) % names<Algorithm>.size())};

  const std::array<std::size_t, 2> parts{2, 4};
  const std::array<std::size_t, 2> lengths{2, 3};
  CallLists lists;
  if (kind == Kind::all_to_all) lists.send_counts = parts;
  if (shaped) lists.shape = lengths;
  replay_damaged(input, options, [&](LoneRank& rank) {
    const bool moves_data = kind != Kind::barrier;
    rank.post({.kind = kind,
               .element = element_of<float>(),
               .in = {nullptr, moves_data ? 6U : 0U},
               .peer = root},
              moves_data, lists);
    rank.post({.kind = Kind::close}, false);
  });
  return 0;
}
