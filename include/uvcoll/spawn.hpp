#pragma once

#include <concepts>
#include <functional>
#include <type_traits>
#include <utility>
#include <uvcoll/comm.hpp>
#include <uvcoll/detail/codec.hpp>
#include <uvcoll/detail/export.hpp>
#include <uvcoll/future.hpp>
#include <uvcoll/options.hpp>
#include <vector>

#pragma GCC visibility push(hidden)

namespace uvcoll {

namespace detail {

UVCOLL_EXPORT std::vector<Encoded> spawn_ranks(int world, const std::function<Encoded(Comm&)>& body,
                                               const Options& options);

/// Calls `fn`, and waits if it returns a future or is a coroutine.
template <class F>
auto run_rank(F& fn, Comm& comm) {
  if constexpr (AnyFuture<std::invoke_result_t<F&, Comm&>>) {
    return fn(comm).get();
  } else {
    return fn(comm);
  }
}

}  // namespace detail

/// Forks `world` processes that each run `fn(Comm&)` and then close, and returns their results by
/// rank: a `std::vector<R>`, or nothing for `void`. If `fn` returns a `Task<R>` or a `Future<R>`,
/// the rank waits for it.
///
/// The first failure ends the other ranks and throws `RankError`. Outlasting `run_timeout` ends
/// them and throws `TimeoutError`. Fork keeps only the calling thread, so start a program that
/// already runs threads with `uvcoll run` instead.
///
/// Under `Options::survive` a failure ends nobody. The results are then those of the ranks that
/// returned, in the order of their origins, and it throws only if none did.
template <std::invocable<Comm&> F>
auto spawn(int world, F&& fn, const Options& options = Options::from_env()) {
  using R = decltype(detail::run_rank(fn, std::declval<Comm&>()));
  static_assert(std::is_void_v<R> || detail::Encodable<R>,
                "uvcoll::spawn: a rank may return a plain value (no pointer or view), std::string, "
                "uvcoll::Array, or vectors, pairs and tuples of these");

  const auto body = [&fn](Comm& comm) {
    detail::Encoded out;
    if constexpr (std::is_void_v<R>) {
      detail::run_rank(fn, comm);
    } else {
      detail::encode(out, detail::run_rank(fn, comm));
    }
    return out;
  };
  std::vector<detail::Encoded> encoded = detail::spawn_ranks(world, body, options);

  if constexpr (!std::is_void_v<R>) {
    std::vector<R> results;
    results.reserve(encoded.size());
    for (detail::Encoded& bytes : encoded) {
      const detail::Encoded spent = std::move(bytes);
      detail::Reader reader({spent.data(), spent.size()});
      results.push_back(detail::decode<R>(reader));
    }
    return results;
  }
}

}  // namespace uvcoll

#pragma GCC visibility pop
