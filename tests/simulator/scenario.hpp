#pragma once

// What a seed stands for: a job, the conditions that it runs in, and at most one fault.

#include <cstddef>
#include <cstdint>
#include <string>
#include <uvcoll/detail/call.hpp>
#include <uvcoll/options.hpp>
#include <vector>

#include "base/bytes.hpp"
#include "engine/activity.hpp"
#include "simulator/random.hpp"

namespace uvcoll::simulator {

using namespace detail;

template <class Vector>
decltype(auto) at(Vector& items, int index) {
  return items[static_cast<std::size_t>(index)];
}

/// One collective of a group, or one message. Ranks are numbered within the group.
struct Step {
  Kind kind = Kind::barrier;  // `send` for a message.
  std::size_t group = 0;
  Element element{};
  std::size_t count = 0;
  Op op = Op::sum;
  int root = 0;  // Or the sender.
  int receiver = 0;
  int tag = 0;
  bool owning = false;       // Where ranks need not agree on it, each decides for itself.
  bool shaped = false;       // An `Array`.
  std::uint64_t layout = 0;  // Seeds the counts per rank; zero for the even cut.
  std::uint64_t values = 0;  // Seeds the inputs.
  int abstainer = -1;        // A rank whose count is zero.
  std::size_t room = 0;  // If not zero, the message is one of a race, and none of those is longer.
};

/// A rank's part in a step.
struct Action {
  std::size_t step;
  bool receives = false;
  bool awaited = false;  // The rank posts nothing more until it has finished.
  Duration delay{};      // The rank computes for this long first.
  bool from_any = false;
  int cancels = 0;  // How often the rank tries to cancel it. Each success posts it again, from any.
};

struct GroupPlan {
  static constexpr std::size_t never_split = SIZE_MAX;

  std::vector<int> members;
  std::size_t split_step;
  std::size_t close_step;
};

/// A rank is stopped, and later continued.
struct Pause {
  int rank;
  int at_turn;
  Duration length;
};

struct Conditions {
  std::size_t capacity = 0;  // Of the largest link.
  int short_odds = 0;        // Of a read or a write moving less than it could.
  int zero_copy_odds = 0;
  int haste_odds = 0;  // Of the clock moving on though a rank has work to do.
  int switch_odds = 1;
  Duration latency{};  // Of the slowest notices and offers.
  std::vector<Pause> pauses;
  std::size_t shared_link_window = 8 * MiB;
};

struct Fault {
  enum class Type : std::uint8_t {
    none,
    crash,
    stop,
    early_close,
    early_exit,
    other_call,
    other_options,
    unfit_receive,
    unmatched_message,
    circular_wait,
  };

  Type type = Type::none;
  int culprit = 0;
  int other = 0;            // The second rank in a fault of messages.
  std::size_t at_byte = 0;  // Of all that the culprit writes: where it crashes or stops.
  std::size_t group = 0;    // Where calls differ.
  bool must_fail = false;   // Otherwise the job may get away with it.
  bool may_fail = true;
};

struct Scenario {
  [[nodiscard]] const std::vector<int>& members_of(const Step& step) const {
    return groups[step.group].members;
  }
  [[nodiscard]] int world_of(const Step& step) const {
    return static_cast<int>(members_of(step).size());
  }
  [[nodiscard]] Options options_of(int rank) const;

  int world = 1;
  std::vector<int> hosts;  // By rank. Empty if no memory is shared.
  Options options;
  Conditions conditions;
  std::vector<GroupPlan> groups;  // The first is the whole job. Their indices are their ids.
  std::vector<Step> steps;
  std::vector<std::vector<Action>> programs;  // After its last action, a rank closes its groups.
  bool has_later_calls = false;               // Those that `Repertoire::all` adds.
  bool is_race = false;
  bool long_run = false;  // More calls than a rank remembers.
  Fault fault;
};

/// What a seed may stand for. The smaller ones keep the meaning of seeds that once found a fault.
enum class Repertoire : std::uint8_t { links, boards, all };

Scenario make_scenario(std::uint64_t seed, Repertoire repertoire);
/// Turns a sound scenario into one with a fault, unless that fault cannot happen in it.
void inject_fault(Scenario& scenario, Random& random);

std::string describe(const Scenario& scenario);
std::string describe(const Step& step);

}  // namespace uvcoll::simulator
