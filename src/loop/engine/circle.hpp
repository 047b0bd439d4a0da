#pragma once

#include <cstddef>
#include <memory_resource>
#include <set>
#include <string>
#include <vector>

#include "collectives/signature.hpp"
#include "loop/engine/request.hpp"
#include "transport/network.hpp"

namespace uvcoll::detail {

/// What every part of a rank's engine shares.
struct Surroundings {
  void finish(Request& request, SharedFailure failure = nullptr) {
    if (failure) request.failure = std::move(failure);
    finished.push(request);
  }

  Network& network;
  int rank;
  Tuning tuning;
  RequestQueue finished{};
  std::set<int> departed{};
  /// Recycles what messages need, so that a steady stream of them allocates nothing.
  std::pmr::unsynchronized_pool_resource pool{{0, 128 * KiB}};
};

/// Who is in a group, and how far this rank's use of it has come.
struct Circle {
  [[nodiscard]] int world() const noexcept { return static_cast<int>(members.size()); }
  [[nodiscard]] int job_rank(int member) const { return members[static_cast<std::size_t>(member)]; }
  [[nodiscard]] LinkId link(Lane lane, int member) const { return {id, lane, job_rank(member)}; }

  /// " in the group of rank 0, rank 2", or nothing for the whole job.
  [[nodiscard]] std::string where() const;

  static constexpr GroupId whole_job = 0;

  GroupId id;
  std::vector<int> members;  // Their job-wide ranks.
  int rank;                  // This rank, among them.
  bool closing = false;
  std::size_t messages_in_flight = 0;  // Sends and receives that have not finished.
  std::size_t unflushed_outboxes = 0;  // Peers to whom finished sends are still on their way.
};

}  // namespace uvcoll::detail
