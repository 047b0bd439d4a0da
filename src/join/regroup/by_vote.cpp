#include "join/regroup/by_vote.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"
#include "join/join.hpp"
#include "join/probes.hpp"
#include "join/regroup/election.hpp"

namespace uvcoll::detail {
namespace {

std::vector<int> out_of_reach_after(const UnreachableError& error, const Voters& voters) {
  const Findings& own = error.details().findings[static_cast<std::size_t>(voters.rank)];
  std::vector<int> ranks;
  for (int rank = 0; rank != voters.count() && !own.inconclusive; ++rank) {
    const auto is_its_host = [&](int blocked) { return voters.share_host(rank, blocked); };
    if (std::ranges::any_of(own.blocked, is_its_host)) ranks.push_back(rank);
  }
  return ranks;
}

/// The members are settled, and others may have their groups already. So if one is lost now, the
/// job is one that has failed from the start, and the next vote sees to it.
RankSetup join_members(JoiningRank& self, Election& election, Voters& members) {
  RankSetup failed{.rank = self.rank, .world = self.world};
  try {
    return join(
        self, [&](const std::string& mine) { return election.exchange(mine, self.timer); },
        [&] { return election.all_are_there(); });
  } catch (const UnreachableError& error) {
    members.out_of_reach = out_of_reach_after(error, members);
    failed.failure.emplace(error.rank(), error.what());
  } catch (const PeerError& error) {
    failed.failure.emplace(error.rank(), error.what());
  } catch (const TimeoutError& error) {  // For the host's memory, which its lowest rank makes.
    failed.failure.emplace(members.on_host_of(self.rank).front(), error.what());
  }
  return failed;
}

void log_losses(const Voters& before, const Voters& after) {
  std::vector<int> lost;
  std::ranges::set_difference(before.origins, after.origins, std::back_inserter(lost));
  if (after.rank != 0 || lost.empty()) return;
  Log{after.rank, std::nullopt}.write(
      LogLevel::warn, fmt::format("going on as a world of {}, without what began as {}",
                                  after.count(), list_ranks(lost)));
}

RankSetup vote_and_join(const JoiningRank& earlier, const Voters& voters,
                        const RegroupHints& hints) {
  VoteListeners listeners = voters.next_listeners(earlier.options.port_range);
  Election election(voters, earlier.options, hints, listeners.port());
  Voters members = voters.next(election.vote(), std::move(listeners));
  log_losses(voters, members);

  JoiningRank self(members.rank, members.count(), earlier.options);
  // The vote has arranged for the next one, as `join` otherwise does.
  self.options.survive = false;
  self.interface = earlier.interface;
  self.proven = earlier.proven;
  self.key = voters.credentials().secret;
  RankSetup setup = join_members(self, election, members);
  for (std::size_t rank = 0; rank != setup.directory.size(); ++rank) {
    members.directory[rank].port = setup.directory[rank].port;
    members.directory[rank].addresses = setup.directory[rank].addresses;
    members.directory[rank].proven = setup.directory[rank].proven;
  }
  setup.given_origin = members.origin;
  setup.regroup = regroup_by_vote(self, std::move(members));
  return setup;
}

}  // namespace

RankSetup::Regroup regroup_by_vote(const JoiningRank& self, Voters voters) {
  return std::bind_front(vote_and_join, self, std::move(voters));
}

RankSetup::Regroup regroup_alone(const Origin& origin) {
  return [later = origin](const RegroupHints&) mutable {
    ++later.generation;
    return RankSetup{.regroup = regroup_alone(later), .given_origin = later};
  };
}

}  // namespace uvcoll::detail
