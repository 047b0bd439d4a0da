#include "simulator/outcome_check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <vector>

namespace uvcoll::simulator {

namespace {

bool says(const Failure& failure, std::string_view words) {
  return failure.message.find(words) != std::string::npos;
}

bool names_rank(const Failure& failure, int rank) {
  return says(failure, fmt::format("rank {}:", rank)) ||
         says(failure, fmt::format("rank {} ", rank));
}

class OutcomeCheck {
 public:
  OutcomeCheck(const SimulationState& state, const std::deque<Rank>& ranks)
      : state_(state), scenario_(state.scenario), fault_(scenario_.fault), ranks_(ranks) {}

  [[nodiscard]] bool is_justified(const Failure& failure) const {
    switch (failure.type) {
      case Failure::Type::peer: return names_rank(failure, failure.rank) && is_to_blame(failure);
      case Failure::Type::mismatch: return names_rank(failure, fault_.culprit) && differ(failure);
      case Failure::Type::timeout: return explains_timeout(failure);
      case Failure::Type::cancelled: return false;
      case Failure::Type::deadlock: break;
    }
    return scenario_.options.mode == Mode::send_first && says(failure, " -> ") && has_deadlock();
  }

  /// Whether this call should have failed.
  [[nodiscard]] bool got_away(const Posting& posting) const {
    const bool calls_differ =
        fault_.type == Fault::Type::other_call || fault_.type == Fault::Type::other_options;
    return calls_differ && posting.step.kind == Kind::close && posting.step.group == fault_.group;
  }

 private:
  [[nodiscard]] bool is_to_blame(const Failure& failure) const {
    // It names the last that could have; `Rank` checks that none can.
    if (says(failure, "no other rank can send")) return fault_.type != Fault::Type::none;
    switch (fault_.type) {
      case Fault::Type::crash: return failure.rank == fault_.culprit && says(failure, "killed");
      case Fault::Type::early_close:
      case Fault::Type::early_exit:
        return fault_.may_fail && failure.rank == fault_.culprit && says(failure, " left ");
      case Fault::Type::unmatched_message:
        return (failure.rank == fault_.culprit || failure.rank == fault_.other) &&
               says(failure, " left ");
      default: return false;
    }
  }

  [[nodiscard]] bool differ(const Failure& failure) const {
    switch (fault_.type) {
      case Fault::Type::other_call:
      case Fault::Type::other_options:
        return says(failure, "different calls") || says(failure, "not the same ones");
      // Between two ranks that are both closing, nobody can tell who made a call too few.
      case Fault::Type::early_close:
        return says(failure, "close(") || says(failure, "too far back");
      case Fault::Type::unfit_receive: return says(failure, "posted a receive for");
      default: return false;
    }
  }

  [[nodiscard]] bool explains_timeout(const Failure& failure) const {
    if (fault_.type == Fault::Type::circular_wait) return says(failure, "a cycle of waits");
    return fault_.type == Fault::Type::stop && at(state_.ranks, fault_.culprit).has_faulted &&
           says(failure, fmt::format("rank {}: does not answer", fault_.culprit));
  }

  /// Frees, again and again, the ranks whose readers are all free. Any that remain form a cycle.
  [[nodiscard]] bool has_deadlock_in(GroupId group) const {
    std::vector<std::vector<int>> readers;
    readers.reserve(ranks_.size());
    for (const Rank& rank : ranks_) readers.push_back(rank.network().blocked_by(group));
    for (std::size_t freed = 1; freed != 0;) {
      freed = 0;
      for (std::vector<int>& awaited : readers) {
        const auto is_free = [&](int rank) { return at(readers, rank).empty(); };
        freed += std::erase_if(awaited, is_free);
      }
    }
    return std::ranges::any_of(readers, [](const auto& awaited) { return !awaited.empty(); });
  }

  [[nodiscard]] bool has_deadlock() const {
    for (GroupId group = 0; group != scenario_.groups.size() && !deadlock_is_proven_; ++group) {
      deadlock_is_proven_ = has_deadlock_in(group);
    }
    return deadlock_is_proven_;
  }

  const SimulationState& state_;
  const Scenario& scenario_;
  const Fault& fault_;
  const std::deque<Rank>& ranks_;
  mutable bool deadlock_is_proven_ = false;
};

std::string find_wrong_call(const OutcomeCheck& judge, const Rank& rank, bool job_failed) {
  const Failure* checked = nullptr;
  for (const Posting& posting : rank.postings()) {
    if (!posting.finished) return "never finished " + describe(posting.step);
    if (posting.touched_since_reclaimed()) {
      return "had its memory touched after the end of " + describe(posting.step);
    }
    const Failure* failure = posting.failure.get();
    if (failure == nullptr) {
      if (judge.got_away(posting)) return "closed a group whose calls differed";
      continue;
    }
    if (failure->type == Failure::Type::cancelled && posting.action.cancels != 0) continue;
    if (!job_failed && !posting.action.receives) return "failed alone: " + failure->message;
    if (std::exchange(checked, failure) != failure && !judge.is_justified(*failure)) {
      return "got the wrong error: " + failure->message;
    }
  }
  return "";
}

}  // namespace

std::string find_wrong_ending(const SimulationState& state, const std::deque<Rank>& ranks,
                              const std::optional<Failure>& cause) {
  const OutcomeCheck judge(state, ranks);
  if (cause && !judge.is_justified(*cause)) return "the wrong cause: " + cause->message;
  if (!cause && state.scenario.fault.must_fail) return "the fault went unnoticed";
  for (int rank = 0; rank != state.scenario.world; ++rank) {
    if (at(state.ranks, rank).has_faulted) continue;
    const std::string wrong = find_wrong_call(judge, at(ranks, rank), cause.has_value());
    if (!wrong.empty()) return fmt::format("rank {} {}", rank, wrong);
  }
  return "";
}

}  // namespace uvcoll::simulator
