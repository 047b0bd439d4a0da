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
    .other_port = "Rendezvous::address",
    .several_hosts = "give it this host's own name or address in Rendezvous::address"};

}  // namespace

Comm connect(int rank, int world, const Exchange& exchange, Options options) try {
  return detail::start_job("connect", options, [&] {
    if (!exchange) throw UsageError("the Exchange is empty");
    detail::JoiningRank self(rank, world, options);
    return detail::join(self, [&](const std::string& mine) {
      try {
        std::vector<std::string> texts;
        self.timer.during("the application's exchange to return, which needs every rank to call it",
                          [&] { texts = exchange(mine); });
        return texts;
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
    const auto [host, port] = detail::parse_host_and_port(where.address);
    return detail::join_at({host, {port}, where.token, fields_of_rendezvous}, self);
  });
}

}  // namespace uvcoll
