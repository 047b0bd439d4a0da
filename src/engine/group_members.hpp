#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "collectives/board/board.hpp"
#include "engine/timeouts.hpp"
#include "transport/network.hpp"

namespace uvcoll::detail {

/// Who is in a group, and how far this rank's use of it has come.
struct GroupMembers {
  [[nodiscard]] int world() const noexcept { return static_cast<int>(job_ranks.size()); }
  [[nodiscard]] int job_rank(int member) const {
    return job_ranks[static_cast<std::size_t>(member)];
  }
  [[nodiscard]] LinkId link(Lane lane, int member) const {
    return {carrier, lane, job_rank(member)};
  }
  [[nodiscard]] Nodes nodes() const noexcept { return Nodes(node_firsts); }

  /// " in the group of rank 0, rank 2", or nothing for the whole job.
  [[nodiscard]] std::string where() const {
    return id == whole_job ? "" : " in the group of " + list_ranks(job_ranks);
  }

  static constexpr GroupId whole_job = 0;

  GroupId id;
  std::vector<int> job_ranks;
  int rank;              // This rank, among them.
  GroupId carrier = id;  // Whose links it uses.
  std::vector<int> node_firsts{};
  bool spans_hosts = false;
  Board* board = nullptr;  // If this rank's node has others.
  bool closing = false;
  std::optional<Duration> timeout{};  // From `set_timeout`.
  std::uint64_t messages_posted = 0;
  std::size_t messages_in_flight = 0;  // Sends and receives that have not finished.
  std::size_t unflushed_outboxes = 0;  // Peers to whom finished sends are still on their way.
};

}  // namespace uvcoll::detail
