// Ranks pair up at distances p/2, p/4, ... 1. For a power-of-two p:
//
//   halving-doubling     2 lg p steps   2(p-1)/p n sent
//   recursive doubling   lg p steps     n lg p sent
//
// Otherwise the largest power of two stands for p. Each rank beyond it sends only its array, to a
// proxy that sends the result back: two more steps, and n more sent by the proxy. The two forms
// give the same bits.

#include <bit>

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::halving_doubling {
namespace {

/// Runs `among_core(core, start)` on the power-of-two core, where `start` holds a rank's share.
template <class AmongCore>
void with_proxies(Plan& plan, const PlanInput& input, AmongCore among_core) {
  const auto core = static_cast<int>(std::bit_floor(static_cast<unsigned>(input.world)));
  const Bounds window = input.window();
  const int partner = input.rank ^ core;
  if (input.rank >= core) {
    plan.next_round();
    plan.send(partner, in(window));
    plan.next_round();
    plan.receive(partner, out(window));
  } else if (partner < input.world) {
    plan.next_round();
    plan.fold(out(window), {in(window), from(partner)});
    among_core(core, Buffer::out);
    plan.next_round();
    plan.send(partner, out(window));
  } else {
    among_core(core, Buffer::in);
  }
}

void plan_all_reduce(Plan& plan, const PlanInput& input) {
  with_proxies(plan, input, [&](int core, Buffer start) {
    const Bounds window = input.window();
    const Chunks parts(window.size(), core);
    // The parts that `rank` is left with after the step at `distance`.
    const auto share = [&](int rank, int distance, Buffer buffer) {
      const int first = rank - (rank % distance);
      return Region{buffer, window.begin + parts.offset(first),
                    parts.offset(first + distance) - parts.offset(first)};
    };
    const int r = input.rank;
    for (int distance = core / 2; distance >= 1; distance /= 2) {
      const Buffer source = distance == core / 2 ? start : Buffer::out;
      plan.next_round();
      plan.send(r ^ distance, share(r ^ distance, distance, source));
      plan.fold(share(r, distance, Buffer::out), {share(r, distance, source), from(r ^ distance)},
                complete_if(distance == 1));
    }
    for (int distance = 1; distance < core; distance *= 2) {
      plan.next_round();
      plan.send(r ^ distance, share(r, distance, Buffer::out));
      plan.receive(r ^ distance, share(r ^ distance, distance, Buffer::out));
    }
  });
}

void plan_recursive_doubling(Plan& plan, const PlanInput& input) {
  with_proxies(plan, input, [&](int core, Buffer start) {
    const Bounds window = input.window();
    Region latest{start, window.begin, window.size()};
    for (int distance = core / 2; distance >= 1; distance /= 2) {
      // A sum may not overwrite what is being sent, so sums alternate between out and scratch.
      const bool sending_out =
          latest.buffer == Buffer::out || (latest.buffer == Buffer::in && input.in_place);
      const Region sum = sending_out ? scratch(0, window.size()) : out(window);
      const int partner = input.rank ^ distance;
      plan.next_round();
      plan.send(partner, latest);
      // Both partners form this sum, so both put the lower rank first.
      const Operand own = latest;
      plan.fold(
          sum,
          {partner < input.rank ? from(partner) : own, partner < input.rank ? own : from(partner)},
          complete_if(distance == 1));
      latest = sum;
    }
    if (latest.buffer == Buffer::scratch) {
      plan.next_round();
      plan.copy(latest, out(window));
    }
  });
}

}  // namespace

using enum Planner::Slices;
const Planner all_reduce{plan_all_reduce, array};
const Planner recursive_doubling{plan_recursive_doubling, array};

}  // namespace uvcoll::detail::halving_doubling
