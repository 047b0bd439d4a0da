#pragma once

#include <vector>

#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// A supervised job's sockets and shared memory, until its ranks have them. All ranks listen from
/// the outset, so they may reach each other in any order and need no rendezvous.
class JobSockets {
 public:
  struct Ends {
    RankSetup setup;
    Descriptor control;  // The supervisor's end of `setup.supervisor`.
  };

  explicit JobSockets(int world);

  /// Once for each rank.
  Ends take(int rank);

 private:
  JobId job_ = new_job_id();
  Secret secret_ = Secret::random();
  std::vector<Descriptor> listeners_;
  SharedDescriptor memory_;
  int to_come_;
};

}  // namespace uvcoll::detail
