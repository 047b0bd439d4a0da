#include "join/launchers/launch_handoff.hpp"

#include <fmt/format.h>

#include <tuple>
#include <uvcoll/detail/codec.hpp>
#include <uvcoll/errors.hpp>

#include "base/encoded.hpp"
#include "base/fields.hpp"
#include "join/join_timer.hpp"
#include "join/quote.hpp"
#include "join/wait.hpp"
#include "transport/tcp/handshake.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

using OriginFields = std::tuple<JobId, int, int, int, int, std::uint8_t>;
using Grant = std::tuple<JobId, int, int, Secret, OriginFields>;  // First the job, rank and world.
using RequestFields = std::tuple<int, JoinRequest::Purpose, JobId, int, std::int64_t>;

auto fields_of_origin(Origin& o) {
  return std::tie(o.job, o.rank, o.world, o.generation, o.replacements, o.is_replacement);
}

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

void send_request(Channel& channel, const JoinRequest& r) {
  channel.send(
      static_cast<std::uint8_t>(HandoffKind::request),
      encoded(RequestFields(r.rank, r.purpose, r.first_job, r.generation, r.join_timeout.count())));
}

/// It never waits. If this is lost, the others only wait for the rank as for any that is late.
void tell_supervisor(const Ticket& ticket, const JoinRequest& request) try {
  if (Descriptor socket = connect_to(ticket.supervisor, 0).socket) {
    Channel channel(share(std::move(socket)));
    send_request(channel, request);
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

RankSetup ask_supervisor(const Ticket& ticket, const JoinRequest& request, const Options& options) {
  Channel channel(share(reach_supervisor(ticket.supervisor)));
  send_request(channel, request);
  JoinTimer timer(ticket.rank, options);
  std::optional<Channel::Frame> answer = await_frame(channel, [&] {
    timer.keeps_waiting([&] {
      return request.purpose == JoinRequest::Purpose::regroup
                 ? "the other ranks to call regroup, or to end"
                 : "`uvcoll run`, which it has reached, to answer";
    });
    return true;  // With no limit, since that ends its ranks when it ends.
  });
  if (!answer) throw_supervisor_is_gone();
  RankSetup setup = read_grant(*answer);
  if (options.survive) survive_by_ticket(setup, ticket, options);
  return setup;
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

JoinRequest read_request(const Channel::Frame& frame, int world) {
  Reader in(frame.payload);
  const auto [rank, purpose, first_job, generation, limit] = decode<RequestFields>(in);
  Reader::require(frame.kind == static_cast<std::uint8_t>(HandoffKind::request) && rank >= 0 &&
                  rank < world && purpose <= JoinRequest::Purpose::has_given_up);
  return {rank, purpose, first_job, generation, std::chrono::milliseconds(limit)};
}

void send_grant(Channel& channel, RankSetup setup) {
  Origin origin = setup.origin();
  const Grant grant(setup.job, setup.rank, setup.world, setup.secret, fields_of_origin(origin));
  std::vector descriptors{share(std::move(setup.listener)), share(std::move(setup.supervisor))};
  if (setup.host_memory) descriptors.push_back(std::move(setup.host_memory));
  channel.send(static_cast<std::uint8_t>(HandoffKind::grant), encoded(grant),
               std::move(descriptors));
}

RankSetup read_grant(Channel::Frame& frame) {
  if (frame.kind == static_cast<std::uint8_t>(HandoffKind::refusal)) {
    throw UsageError(
        std::string(reinterpret_cast<const char*>(frame.payload.data()), frame.payload.size()));
  }
  Reader in(frame.payload);
  const auto [job, rank, world, secret, origin] = decode<Grant>(in);
  Reader::require(frame.kind == static_cast<std::uint8_t>(HandoffKind::grant) && in.done() &&
                  frame.descriptors.size() >= 2 && rank >= 0 && rank < world &&
                  world <= max_ranks && listens_as(frame.descriptors[0].get(), job, rank));
  RankSetup setup{job,
                  rank,
                  world,
                  std::move(frame.descriptors[0]),
                  std::move(frame.descriptors[1]),
                  secret,
                  frame.descriptors.size() > 2 ? share(std::move(frame.descriptors[2])) : nullptr};
  fields_of_origin(setup.given_origin.emplace()) = origin;
  return setup;
}

RankSetup join_by_ticket(const Ticket& ticket, const Options& options) {
  return ask_supervisor(ticket, {ticket.rank}, options);
}

void survive_by_ticket(RankSetup& setup, const Ticket& ticket, const Options& options) {
  using enum JoinRequest::Purpose;
  const auto request_for = [=, origin = setup.origin()](JoinRequest::Purpose purpose) {
    return JoinRequest{ticket.rank, purpose, origin.job, origin.generation, options.join_timeout};
  };
  setup.regroup = [=](const RegroupHints&) {
    try {
      return ask_supervisor(ticket, request_for(regroup), options);
    } catch (const UsageError& refusal) {
      throw Error(refusal.what());  // The call itself was right.
    }
  };
  setup.withdraw = [=](bool is_done) {
    tell_supervisor(ticket, request_for(is_done ? has_closed : has_given_up));
  };
}

}  // namespace uvcoll::detail
