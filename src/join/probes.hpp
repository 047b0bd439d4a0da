#pragma once

// Before a job on several hosts begins, its ranks try the connections that it will need.

#include <utility>
#include <uvcoll/errors.hpp>
#include <vector>

#include "join/joining_rank.hpp"
#include "join/texts.hpp"
#include "join/wait.hpp"

namespace uvcoll::detail {

/// Dials ranks of every other host, and answers theirs, so that each rank is dialed from each
/// host. In `setup`'s directory, the addresses that work move to the front.
Findings probe_other_hosts(JoiningRank& self, RankSetup& setup, int round,
                           const KeepsWaiting& all_are_there);

/// Whether each rank that could not be reached has at least taken someone's connection.
bool may_all_be_slow(const std::vector<Findings>& all);
/// A rank that has found trouble stops answering, which is then no news.
void forget_consequences(std::vector<Findings>& all);

/// Some ranks cannot reach others. It names `own_rank`'s trouble, or else the first.
class UnreachableError : public PeerError {
 public:
  struct Details {
    std::vector<PeerAddress> directory;
    std::vector<Findings> findings;  // By rank.
  };

  UnreachableError(Details details, int own_rank, PortRange ports);

  [[nodiscard]] const Details& details() const noexcept { return *details_; }

 private:
  std::shared_ptr<const Details> details_;
};

/// What to change, for a rank that cannot be reached.
std::string advice_on_reaching(const PeerAddress& rank, PortRange ports);

}  // namespace uvcoll::detail
