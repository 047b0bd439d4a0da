#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <uvcoll/detail/export.hpp>

struct uv_loop_s;

namespace uvcoll {

/// How a rank orders the writes and reads of one step. The last two are for comparison.
enum class Mode : std::uint8_t {
  concurrent,  ///< Both at once. Cannot deadlock.
  even_odd,    ///< Even ranks send first, odd ranks receive first. Cannot deadlock.
  send_first,  ///< Everyone sends first. Deadlocks once a chunk outgrows the pipe.
};

enum class Algorithm : std::uint8_t { automatic, ring, direct, halving_doubling, tree };

/// How ranks on one host reach each other. Between hosts it is always TCP.
enum class Transport : std::uint8_t { automatic, pipe, shm, tcp };

/// Who advances calls that nobody is waiting for.
enum class Progress : std::uint8_t {
  thread,  ///< A library thread.
  caller,  ///< Nobody: calls advance inside waits and `Comm::poll`.
};

/// How a thread waits for other ranks. Ranks may differ in it.
enum class Wait : std::uint8_t {
  adaptive,  ///< Awake for some milliseconds while it has a core to itself, and then asleep.
  spin,      ///< Never asleep.
  sleep,     ///< Asleep at once.
};

/// The order in which a reduction combines the ranks' values, which decides a floating-point
/// result's bits.
enum class Order : std::uint8_t {
  ring,      ///< Around the ring, from the rank after the one whose chunk holds the element.
  pairwise,  ///< (x0 + x1) + (x2 + x3) and so on, wherever the element lies.
};

/// TCP ports from `first` to `last`, both included. By default, any that the kernel picks.
struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
};

[[nodiscard]] UVCOLL_EXPORT std::string_view to_string(Mode mode) noexcept;
[[nodiscard]] UVCOLL_EXPORT std::string_view to_string(Algorithm algorithm) noexcept;
[[nodiscard]] UVCOLL_EXPORT std::string_view to_string(Transport transport) noexcept;
[[nodiscard]] UVCOLL_EXPORT std::string_view to_string(Wait wait) noexcept;
[[nodiscard]] UVCOLL_EXPORT std::string_view to_string(Order order) noexcept;

/// Every rank of a job must use the same `mode`, `algorithm`, `transport`, `order`, `encrypt` and
/// `survive`.
struct UVCOLL_PUBLIC Options {
  Mode mode = Mode::concurrent;
  Algorithm algorithm = Algorithm::automatic;
  Transport transport = Transport::automatic;
  /// Each pipe's capacity, or 0 to let the library choose.
  std::size_t pipe_bytes = 0;
  /// How long a call may go without progress; zero for no limit.
  std::chrono::milliseconds op_timeout = std::chrono::minutes(30);
  /// How long the whole of a `spawn` may take; zero for no limit.
  std::chrono::milliseconds run_timeout = std::chrono::seconds(60);
  Progress progress = Progress::thread;
  /// For `init` and `connect`: the application's own `uv_loop_t`, which then advances calls.
  uv_loop_s* loop = nullptr;
  /// Whether pipes may pass large payloads with `vmsplice` instead of copying them.
  bool zero_copy = true;
  /// How long a call may go without progress before a warning; zero for none.
  std::chrono::milliseconds stall_warning = std::chrono::minutes(1);
  /// The time within which a host that has vanished fails the job; zero for never.
  std::chrono::milliseconds host_timeout = std::chrono::seconds(30);
  /// How long to wait for the other ranks: at a rendezvous, under another launcher, or in
  /// `regroup`. Zero for no limit.
  std::chrono::milliseconds join_timeout = std::chrono::minutes(5);
  Wait wait = Wait::adaptive;
  Order order = Order::ring;
  /// The TCP ports on which ranks may listen. A host needs one for each of its ranks.
  PortRange port_range{};
  /// Whether the job's TCP connections are encrypted, and protected against changes on the way.
  bool encrypt = false;
  /// How long the ranks of a `spawn` may go on after a failure, before they are killed.
  std::chrono::milliseconds grace{250};
  /// Whether the ranks that are left after a failure may go on, with `Comm::regroup`.
  bool survive = false;

  /// The defaults, changed by `UVCOLL_MODE`, `UVCOLL_OP_TIMEOUT` and so on.
  [[nodiscard]] static Options from_env();
};

}  // namespace uvcoll
