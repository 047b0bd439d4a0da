#pragma once

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

#include "collectives/kernels/reduction.hpp"
#include "collectives/names.hpp"
#include "collectives/signature.hpp"
#include "simulator/scenario.hpp"

namespace uvcoll::simulator {

// The contract: a send this small needs no receive while its peer holds less than this unread.
inline constexpr std::size_t small_message = 64 * KiB;
inline constexpr std::size_t most_unread = 1 * MiB;

/// Writes every rank's program in one global order, so that no wait in it can deadlock.
class ProgramWriter {
 public:
  ProgramWriter(Scenario& scenario, Random& random, std::size_t most_bytes)
      : scenario_(scenario),
        random_(random),
        most_bytes_(most_bytes),
        wait_odds_(random.pick({0, 1, 2, 4})),
        delay_odds_(random.pick({0, 0, 0, 4 * scenario.world})) {
    scenario.programs.resize(static_cast<std::size_t>(scenario.world));
    std::vector<int> everyone(scenario.programs.size());
    std::iota(everyone.begin(), everyone.end(), 0);
    add_group(std::move(everyone), GroupPlan::never_split);
  }

  void write_mixed(int steps) {
    const int message_odds = random_.pick({0, 1, 3, 3});
    for (int i = 0; i != steps; ++i) {
      const std::size_t group = random_.among(open_);
      if (random_.one_in(8)) {
        split(group);
      } else if (group != 0 && random_.one_in(8)) {
        close(group);
      } else if (random_.one_in(message_odds)) {
        begin_messages(group);
      } else {
        post_everywhere(add(random_collective(group)));
      }
      if (random_.one_in(2)) finish_messages();
    }
    finish_messages();
  }

  /// Calls that flow one way, so that some ranks can get far ahead of others.
  void write_long_run() {
    wait_odds_ = delay_odds_ = 0;
    Step step{.kind = random_.pick({Kind::broadcast, Kind::reduce, Kind::gather, Kind::scatter}),
              .element = element_of(DType::int32),
              .count = 2,
              .root = random_.below(scenario_.world)};
    for (int calls = random_.between(1030, 1200); calls != 0; --calls) {
      step.values = random_.next();
      post_everywhere(add(step));
    }
  }

  /// Under `send_first`, ranks 0 and 1 block on each other in turn, yet never at once. Rank 2 runs
  /// ahead until it is blocked on rank 3, and asks why.
  void write_near_deadlock() {
    wait_odds_ = delay_odds_ = 0;
    Step step{.kind = Kind::gather, .element = element_of(DType::int32), .layout = 1};
    step.count = 2 * scenario_.conditions.capacity;
    for (int calls_left = random_.between(8, 20); calls_left != 0; --calls_left) {
      step.root = calls_left == 1 ? 3 : calls_left % 2;
      step.abstainer = calls_left == 1 ? -1 : 2;
      step.values = random_.next();
      post_everywhere(add(step));
    }
  }

  /// Receives that name their sender come first, or one from any could take their message; unless
  /// there is only one sender.
  void write_race() {
    if (random_.one_in(3)) split(0);
    const bool in_part = scenario_.groups.back().members.size() > 1;
    Step step{.kind = Kind::send, .group = in_part ? scenario_.groups.size() - 1 : 0};
    const std::vector<int> members = scenario_.members_of(step);
    step.receiver = random_.below(scenario_.world_of(step));
    const int server = at(members, step.receiver);
    const int cancel_odds = random_.pick({0, 1, 3});
    for (int tags = random_.between(1, 3); tags != 0; --tags) {
      step.tag = tags;
      step.element = random_element(!random_.one_in(4));
      step.room = std::max(most_bytes_ / step.element.bytes, 12UL);
      const bool has_one_sender = random_.one_in(4);
      std::vector<Action> receives;
      for (int left = random_.between(1, 12); left != 0; --left) {
        if (!has_one_sender || receives.empty())
          step.root = random_.below(scenario_.world_of(step));
        step.count = random_count(step.element, 4);
        step.values = random_.next();
        receives.push_back({.step = add(step),
                            .receives = true,
                            .awaited = random_.one_in(wait_odds_),
                            .from_any = !random_.one_in(4),
                            .cancels = random_.one_in(cancel_odds) ? random_.between(1, 4) : 0});
        post(at(members, step.root), receives.back().step, false, false);
      }
      if (!has_one_sender)
        std::ranges::sort(receives, {},
                          [](const Action& a) { return std::pair(a.from_any, a.step); });
      for (std::size_t i = 0; i != receives.size(); ++i) {
        // What is cancelled comes back from any rank.
        if (!has_one_sender && i + 1 != receives.size() && !receives[i + 1].from_any)
          receives[i].cancels = 0;
        at(scenario_.programs, server).push_back(receives[i]);
      }
    }
  }

 private:
  /// Messages between two ranks, of which only one side has been posted so far.
  struct Batch {
    std::vector<std::size_t> steps;
    bool sent;
  };

  std::size_t add(const Step& step) {
    scenario_.steps.push_back(step);
    return scenario_.steps.size() - 1;
  }

  void add_group(std::vector<int> members, std::size_t split_step) {
    const std::size_t group = scenario_.groups.size();
    scenario_.groups.push_back(
        {std::move(members), split_step, add({.kind = Kind::close, .group = group})});
    open_.push_back(group);
  }

  void post(int rank, std::size_t step, bool receives, bool may_wait) {
    const bool awaited =
        scenario_.steps[step].kind == Kind::split || (may_wait && random_.one_in(wait_odds_));
    const Duration delay(random_.one_in(delay_odds_) ? random_.below(200) : 0);
    at(scenario_.programs, rank).push_back({step, receives, awaited, delay});
  }

  void post_everywhere(std::size_t step) {
    for (const int rank : scenario_.members_of(scenario_.steps[step])) {
      post(rank, step, false, true);
    }
  }

  void split(std::size_t group) {
    std::vector<int> members = scenario_.groups[group].members;
    const std::size_t step = add({.kind = Kind::split,
                                  .group = group,
                                  .element = {16, opaque_type},
                                  .count = members.size(),
                                  .owning = true,
                                  .values = random_.next()});
    post_everywhere(step);
    shuffle(members);
    const auto cut = members.begin() + random_.below(std::ssize(members));
    if (cut != members.begin()) add_group({members.begin(), cut}, step);
    add_group({cut, members.end()}, step);
  }

  void close(std::size_t group) {
    finish_messages();
    std::erase(open_, group);
    post_everywhere(scenario_.groups[group].close_step);
  }

  Element random_element(bool number) {
    if (!number) return {random_.pick({1U, 3U, 12U, 40U}), opaque_type};
    return element_of(static_cast<DType>(random_.below(names<DType>.size())));
  }

  std::size_t random_count(Element element, std::size_t world) {
    if (most_bytes_ != 0 && !random_.one_in(3)) {
      return random_.between(most_bytes_ / 4, most_bytes_) / element.bytes;
    }
    return random_.pick<std::size_t>({0, 1, world - 1, world, world + 1, random_.below(3 * world)});
  }

  Op random_op(const Step& step) {
    if (step.element.type == opaque_type) return custom_op;
    if (is_integer(step.element.type)) {
      return random_.pick(
          {Op::sum, Op::prod, Op::min, Op::max, Op::bit_and, Op::bit_or, Op::bit_xor});
    }
    const Op op = random_.pick({Op::sum, Op::mean, Op::min, Op::max});
    return op == Op::mean && step.kind == Kind::exclusive_scan ? Op::sum : op;
  }

  Step random_collective(std::size_t group) {
    const Kind end = scenario_.has_later_calls ? Kind::split : Kind::inclusive_scan;
    const auto kind = random_.one_in(5) ? Kind::all_reduce
                                        : static_cast<Kind>(random_.below(static_cast<int>(end)));
    Step step{.kind = kind, .group = group};
    if (kind == Kind::barrier) return step;
    const bool needs_numbers =
        reduces(kind) && kind != Kind::all_reduce && !scenario_.has_later_calls;
    step.element = random_element(needs_numbers || !random_.one_in(4));
    step.count = random_count(step.element, scenario_.members_of(step).size());
    if (reduces(kind)) step.op = random_op(step);
    if (has_root(kind)) step.root = random_.below(scenario_.world_of(step));
    step.owning = !reduces(kind) && random_.one_in(2);
    step.shaped =
        kind == Kind::broadcast && step.owning && is_named(step.element.type) && random_.one_in(2);
    if (random_.one_in(2)) step.layout = random_.next();
    const bool scatters = kind == Kind::scatter || kind == Kind::reduce_scatter;
    if (scatters && (step.owning || !scenario_.has_later_calls)) step.layout = 0;
    step.values = random_.next();
    return step;
  }

  void begin_messages(std::size_t group) {
    Step step{.kind = Kind::send, .group = group};
    // Few pairs, so that batches meet on the same links.
    const int talkers = std::min(scenario_.world_of(step), random_.pick({2, 2, 3, 256}));
    step.root = random_.below(talkers);
    step.receiver = random_.below(talkers);
    const bool flood = most_bytes_ >= 2 * small_message && !random_.one_in(3);
    const auto first_tag = static_cast<int>(3 * scenario_.steps.size());
    Batch batch{{}, !random_.one_in(3)};
    for (int left = flood ? random_.between(20, 45) : random_.between(1, 4); left != 0; --left) {
      step.element = random_element(!random_.one_in(4));
      step.count = flood ? (small_message - random_.below(2 * KiB) + 64) / step.element.bytes
                         : random_count(step.element, 4);
      step.tag = first_tag + random_.below(3);
      step.shaped = is_named(step.element.type) && random_.one_in(4);
      step.values = random_.next();
      batch.steps.push_back(add(step));
    }
    batch.sent ? post_sends(batch, false) : post_receives(batch, false);
    batches_.push_back(std::move(batch));
  }

  void finish_messages() {
    shuffle(batches_);
    for (const Batch& batch : std::exchange(batches_, {})) {
      batch.sent ? post_receives(batch, true) : post_sends(batch, true);
    }
  }

  void post_sends(const Batch& batch, bool receives_are_posted) {
    for (const std::size_t index : batch.steps) {
      const Step& step = scenario_.steps[index];
      const std::size_t bytes = step.count * step.element.bytes;
      const bool needs_no_receive = bytes <= small_message && unread(step) < most_unread;
      if (!receives_are_posted) unread(step) += bytes;
      post(at(scenario_.members_of(step), step.root), index, false,
           receives_are_posted || needs_no_receive);
    }
  }

  void post_receives(Batch batch, bool sends_are_posted) {
    if (random_.one_in(2)) {
      std::ranges::sort(batch.steps, {},
                        [&](auto i) { return std::pair(-scenario_.steps[i].tag, i); });
    }
    for (const std::size_t index : batch.steps) {
      const Step& step = scenario_.steps[index];
      if (sends_are_posted) unread(step) -= step.count * step.element.bytes;
      post(at(scenario_.members_of(step), step.receiver), index, true, sends_are_posted);
    }
  }

  std::size_t& unread(const Step& step) { return unread_[{step.group, step.root, step.receiver}]; }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t n = items.size(); n > 1; --n) std::swap(items[n - 1], items[random_.below(n)]);
  }

  Scenario& scenario_;
  Random& random_;
  std::size_t most_bytes_;  // Zero for a few elements.
  int wait_odds_;
  int delay_odds_;
  std::vector<std::size_t> open_;
  std::vector<Batch> batches_;
  std::map<std::tuple<std::size_t, int, int>, std::size_t> unread_;
};

}  // namespace uvcoll::simulator
