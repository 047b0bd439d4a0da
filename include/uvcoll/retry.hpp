#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <uvcoll/comm.hpp>
#include <uvcoll/detail/export.hpp>

#pragma GCC visibility push(hidden)

namespace uvcoll {

namespace detail {
UVCOLL_EXPORT void run_with_retries(Comm& comm, const std::function<void()>& attempt);
}

/// Runs `fn(comm)` and closes `comm`, which is the whole job's. Whenever a `PeerError` or a
/// `TimeoutError` gets in the way, `comm` becomes the group from `regroup`, and `fn` starts again.
/// So `fn` begins by finding out how far the ranks have come, and is run again even after it has
/// returned, if another rank may still need this one. The result is that of its last return.
///
/// The error is thrown after all without `Options::survive`, or if three regroups in a row have
/// lost no rank, since the fault is then likely to be the program's.
template <std::invocable<Comm&> F>
auto retry_on_loss(Comm& comm, F&& fn) {
  using R = std::decay_t<std::invoke_result_t<F&, Comm&>>;
  static_assert(!detail::AnyFuture<R>,
                "uvcoll::retry_on_loss: the function must wait for its future itself, with get()");
  if constexpr (std::is_void_v<R>) {
    detail::run_with_retries(comm, [&] { fn(comm); });
  } else {
    std::optional<R> result;
    detail::run_with_retries(comm, [&] { result.emplace(fn(comm)); });
    return std::move(*result);  // NOLINT(bugprone-unchecked-optional-access): or it has thrown.
  }
}

}  // namespace uvcoll

#pragma GCC visibility pop
