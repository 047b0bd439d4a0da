#include "join/launchers/launch_handoff.hpp"

#include <fmt/format.h>

#include <uvcoll/detail/codec.hpp>
#include <uvcoll/errors.hpp>

#include "base/fields.hpp"
#include "join/join_timer.hpp"
#include "join/quote.hpp"
#include "join/wait.hpp"
#include "transport/tcp/handshake.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

struct Grant {
  JobId job;
  std::int64_t world;
  Secret secret;
};

[[noreturn]] void throw_supervisor_is_gone() {
  throw Error(fmt::format(
      "the `uvcoll run` that {} names has ended, or is another user's or in another network "
      "namespace; {}",
      handoff_variable, advice_for_children));
}

Descriptor reach_supervisor(JobId name) {
  while (true) {
    Connection connection = connect_to(name, 0);
    if (connection.socket) return std::move(connection.socket);
    if (!connection.try_again) throw_supervisor_is_gone();
    wait_for({}, 1ms);
  }
}

}  // namespace

std::string write_ticket(const Ticket& ticket) {
  return fmt::format("{} {:x} {} {}", protocol_version, ticket.supervisor, ticket.rank,
                     ticket.world);
}

Ticket read_ticket(std::string_view text) {
  const std::vector<std::string_view> fields = fields_of(text, " ");
  const std::optional<int> version = number_in<int>(fields[0]);
  if (version && version != protocol_version) {
    throw Error(
        fmt::format("`uvcoll run` speaks protocol {} and this program speaks {}; use the command "
                    "from the release that the program was built with",
                    *version, protocol_version));
  }
  if (version && fields.size() == 4) {
    const std::optional<JobId> supervisor = number_in<JobId>(fields[1], 16);
    const int rank = number_in<int>(fields[2]).value_or(-1);
    const int world = number_in<int>(fields[3]).value_or(0);
    if (supervisor && rank >= 0 && rank < world && world <= max_ranks)
      return {*supervisor, rank, world};
  }
  throw Error(fmt::format("{} is {}, which is not what `uvcoll run` sets it to", handoff_variable,
                          quote(text)));
}

void send_grant(Channel& channel, RankSetup setup) {
  std::vector descriptors{share(std::move(setup.listener)), share(std::move(setup.supervisor))};
  if (setup.host_memory) descriptors.push_back(std::move(setup.host_memory));
  channel.send(static_cast<std::uint8_t>(HandoffKind::grant),
               bytes_of(Grant{setup.job, setup.world, setup.secret}), std::move(descriptors));
}

RankSetup read_grant(Channel::Frame& frame, int rank) {
  if (frame.kind == static_cast<std::uint8_t>(HandoffKind::refusal)) {
    throw UsageError(
        std::string(reinterpret_cast<const char*>(frame.payload.data()), frame.payload.size()));
  }
  Reader::require(frame.kind == static_cast<std::uint8_t>(HandoffKind::grant) &&
                  frame.payload.size() == sizeof(Grant) && frame.descriptors.size() >= 2);
  const auto grant = load<Grant>(frame.payload.data());
  Reader::require(rank < grant.world && grant.world <= max_ranks &&
                  listens_as(frame.descriptors[0].get(), grant.job, rank));
  return {grant.job,
          rank,
          static_cast<int>(grant.world),
          std::move(frame.descriptors[0]),
          std::move(frame.descriptors[1]),
          grant.secret,
          frame.descriptors.size() > 2 ? share(std::move(frame.descriptors[2])) : nullptr};
}

RankSetup join_by_ticket(const Ticket& ticket, const Options& options) {
  Channel channel(share(reach_supervisor(ticket.supervisor)));
  channel.send(static_cast<std::uint8_t>(HandoffKind::request), bytes_of(ticket.rank));
  JoinTimer timer(ticket.rank, options);
  std::optional<Channel::Frame> answer = await_frame(channel, [&timer] {
    timer.keeps_waiting([] { return "`uvcoll run`, which it has reached, to answer"; });
    return true;  // With no limit, since that ends its ranks when it ends.
  });
  if (!answer) throw_supervisor_is_gone();
  return read_grant(*answer, ticket.rank);
}

}  // namespace uvcoll::detail
