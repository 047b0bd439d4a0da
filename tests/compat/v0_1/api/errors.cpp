// The error classes, and the failure that each stands for.

#include <concepts>
#include <exception>
#include <stdexcept>
#include <string>

#include "check.hpp"

namespace compat {

using uvcoll::DeadlockError;
using uvcoll::Error;
using uvcoll::MismatchError;
using uvcoll::PeerError;
using uvcoll::RankError;
using uvcoll::TimeoutError;
using uvcoll::UsageError;

/// Each derives from `Error` and from none of the others, so handlers may come in any order.
template <class... Errors>
struct Siblings {
  template <class E>
  static constexpr bool stands_alone = (int{std::derived_from<E, Errors>} + ...) == 1;
  static constexpr bool value = ((std::derived_from<Errors, Error> && stands_alone<Errors>) && ...);
};
static_assert(std::derived_from<Error, std::runtime_error>);
static_assert(
    Siblings<UsageError, MismatchError, DeadlockError, TimeoutError, PeerError, RankError>::value);

template <class E>
bool keeps_its_text() {
  const std::string text = "text";
  return E(text).what() == text && E("text").what() == text;
}

CASE(making_errors) {
  CHECK(keeps_its_text<Error>() && keeps_its_text<UsageError>());
  CHECK(keeps_its_text<MismatchError>() && keeps_its_text<DeadlockError>());
  CHECK(keeps_its_text<TimeoutError>());

  const PeerError peer(3, "text");
  const RankError bare(4, "text");
  const std::exception_ptr cause = std::make_exception_ptr(peer);
  static_assert(std::same_as<decltype(peer.rank()), int> && noexcept(peer.rank()));
  static_assert(std::same_as<decltype(bare.rank()), int> && noexcept(bare.rank()));
  static_assert(std::same_as<decltype(bare.cause()), std::exception_ptr> && noexcept(bare.cause()));
  CHECK(peer.rank() == 3 && peer.what() == std::string("text"));
  CHECK(bare.rank() == 4 && bare.what() == std::string("text") && !bare.cause());
  CHECK(RankError(4, "text", cause).cause() == cause);
}

template <class E>
bool is_caused_by(const RankError& failure) {
  return failure.cause() && throws<E>([&] { std::rethrow_exception(failure.cause()); });
}

template <class Body>
RankError failure_of(Body body, const Options& options = Options::from_env()) {
  return thrown<RankError>([&] { spawn(2, body, options); });
}

CASE(a_usage_error_leaves_the_group_usable) {
  spawn(2, [](Comm& comm) {
    const Ints in(4);
    Ints too_short(3);
    CHECK(throws<UsageError>([&] { (void)comm.all_reduce_into(in, too_short); }));
    CHECK(throws<UsageError>([&] { (void)comm.broadcast(1, 2); }));
    CHECK(comm.all_reduce(1).get() == 2);
  });
}

CASE(a_rank_throws) {
  const RankError failure = failure_of([](Comm& comm) {
    if (comm.rank() == 1) throw std::range_error("the rank's own words");
    comm.barrier().get();
  });
  CHECK(failure.rank() == 1 && is_caused_by<PeerError>(failure));
  CHECK(std::string(failure.what()).find("the rank's own words") != std::string::npos);
  CHECK(thrown<PeerError>([&] { std::rethrow_exception(failure.cause()); }).rank() == 1);
}

CASE(a_rank_exits) {
  const RankError failure = failure_of([](Comm& comm) {
    if (comm.rank() == 1) ::_exit(3);
    comm.barrier().get();
  });
  CHECK(failure.rank() == 1 && is_caused_by<PeerError>(failure));
}

CASE(mismatches) {
  CHECK(is_caused_by<MismatchError>(
      failure_of([](Comm& comm) { comm.all_reduce(Ints(comm.rank() == 0 ? 2 : 3)).get(); })));
  CHECK(is_caused_by<MismatchError>(failure_of([](Comm& comm) {
    if (comm.rank() == 0) comm.send(Ints(2), 1).get();
    if (comm.rank() == 1) (void)comm.recv<Point>(0).get();
  })));
}

CASE(a_deadlock) {
  Options options = Options::from_env();
  options.mode = uvcoll::Mode::send_first;
  options.pipe_bytes = 65536;
  const auto body = [](Comm& comm) { comm.all_reduce(Ints(200'000)).get(); };
  CHECK(is_caused_by<DeadlockError>(failure_of(body, options)));
}

CASE(timeouts) {
  const Gate gate;
  Options options = Options::from_env();
  options.op_timeout = 50ms;
  const auto one_is_late = [&](Comm& comm) {
    if (comm.rank() == 1) return gate.pass();
    comm.barrier().wait();
    gate.open();
  };
  CHECK(is_caused_by<TimeoutError>(failure_of(one_is_late, options)));

  const Gate shut;
  const auto stuck = [&](Comm&) { shut.pass(); };
  CHECK(throws<TimeoutError>([&] { spawn(1, stuck, {.run_timeout = 50ms}); }));
}

CASE(closing_fails_an_unmatched_receive_alone) {
  spawn(2, [](Comm& comm) {
    Future<Ints> never = comm.recv<int>(1 - comm.rank());
    comm.close().get();
    CHECK(thrown<PeerError>([&] { (void)never.get(); }).rank() == 1 - comm.rank());
  });
}

}  // namespace compat
