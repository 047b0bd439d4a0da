#include <exception>
#include <uvcoll/connect.hpp>
#include <uvcoll/errors.hpp>

#include "join/join.hpp"
#include "join/rendezvous/host_and_port.hpp"
#include "join/rendezvous/rendezvous.hpp"
#include "join/start_job.hpp"

namespace uvcoll {
namespace {

/// Takes an `Error` of the application's past the code that rewords our own.
struct ThrownByExchange {
  std::exception_ptr error;
};

constexpr detail::RendezvousSettings fields_of_rendezvous{
    .token = "Rendezvous::token",
    .token_advice = "make a random one, and give it to every rank as Rendezvous::token",
    .port = "port in Rendezvous::address",
    .other_port = "Rendezvous::address"};

}  // namespace

Comm connect(int rank, int world, const Exchange& exchange, Options options) try {
  return detail::start_job("connect", options, [&] {
    if (!exchange) throw UsageError("the Exchange is empty");
    return detail::join(detail::JoiningRank(rank, world, options), [&](const std::string& mine) {
      try {
        return exchange(mine);
      } catch (const Error&) {
        throw ThrownByExchange{std::current_exception()};
      }
    });
  });
} catch (const ThrownByExchange& thrown) {
  std::rethrow_exception(thrown.error);
}

Comm connect(int rank, int world, const Rendezvous& where, Options options) {
  return detail::start_job("connect", options, [&] {
    detail::JoiningRank self(rank, world, options);
    if (!where.interface.empty()) self.interface = {where.interface, "Rendezvous::interface"};
    return detail::join_at({detail::parse_host_and_port(where.address), where.token,
                            detail::Spread::unknown, fields_of_rendezvous},
                           self);
  });
}

}  // namespace uvcoll
