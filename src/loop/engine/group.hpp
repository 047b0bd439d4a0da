#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "loop/engine/call_queue.hpp"
#include "loop/engine/circle.hpp"
#include "loop/engine/correspondent.hpp"
#include "loop/engine/notices.hpp"

namespace uvcoll::detail {

/// This rank's side of one group: its collectives, and its messages with each member.
class Group {
 public:
  Group(Surroundings& surroundings, Circle circle)
      : surroundings_(surroundings),
        circle_(std::move(circle)),
        collectives_(surroundings, circle_),
        correspondents_(circle_.members.size()) {}

  Circle& circle() noexcept { return circle_; }
  CallQueue& collectives() noexcept { return collectives_; }

  Correspondent& correspondent(int member) {
    auto& slot = correspondents_[static_cast<std::size_t>(member)];
    if (!slot) slot = std::make_unique<Correspondent>(surroundings_, circle_, member);
    return *slot;
  }

  [[nodiscard]] std::uint64_t bytes_sent() const {
    std::uint64_t bytes = collectives_.bytes_sent();
    for (const auto& correspondent : correspondents_) {
      if (correspondent) bytes += correspondent->bytes_sent();
    }
    return bytes;
  }

  /// The answer to a query from a job-wide rank, which need not be a member.
  [[nodiscard]] GroupStatus report(int asker, std::uint64_t sequence) const {
    GroupStatus status;
    status.closing = circle_.closing;
    collectives_.report(sequence, status);
    if (const Correspondent* messages = correspondent_at(member_of(asker)))
      messages->report(status);
    return status;
  }

  void judge(int answerer, const Status& status) {
    const std::size_t member = member_of(answerer);
    if (member == circle_.members.size()) return;
    collectives_.judge(static_cast<int>(member), status);
    if (Correspondent* messages = correspondent_at(member)) messages->judge(status.group);
  }

 private:
  [[nodiscard]] std::size_t member_of(int job_rank) const {
    const auto& members = circle_.members;
    return static_cast<std::size_t>(std::ranges::find(members, job_rank) - members.begin());
  }

  [[nodiscard]] Correspondent* correspondent_at(std::size_t member) const {
    return member < correspondents_.size() ? correspondents_[member].get() : nullptr;
  }

  Surroundings& surroundings_;
  Circle circle_;
  CallQueue collectives_;
  std::vector<std::unique_ptr<Correspondent>> correspondents_;
};

}  // namespace uvcoll::detail
