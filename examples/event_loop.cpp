// A libuv application serves a timer while its coroutine awaits collectives on the same loop. There
// is one thread, so nothing needs a lock.
//
//   uvcoll run -n 3 -- event_loop

#include <uv.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "arguments.hpp"

namespace {

/// Stands in for whatever else the application serves.
struct Heartbeat {
  static constexpr std::uint64_t period_ms = 5;

  void start(uv_loop_t* loop) {
    uv_timer_init(loop, &timer);
    timer.data = this;
    const auto on_tick = [](uv_timer_t* handle) { static_cast<Heartbeat*>(handle->data)->tick(); };
    uv_timer_start(&timer, on_tick, period_ms, period_ms);
  }

  void tick() {
    const std::uint64_t now_ms = uv_now(timer.loop);
    if (ticks++ != 0) longest_gap_ms = std::max(longest_gap_ms, now_ms - last_tick_ms);
    last_tick_ms = now_ms;
  }

  void stop() { uv_close(reinterpret_cast<uv_handle_t*>(&timer), nullptr); }

  uv_timer_t timer{};
  int ticks = 0;
  std::uint64_t last_tick_ms = 0;
  std::uint64_t longest_gap_ms = 0;
};

/// Sums an array again and again, until every rank's timer has ticked often enough. It never
/// pauses, so it could not end if awaiting a collective held up the loop.
uvcoll::Task<int> sum_until(uvcoll::Comm& comm, const Heartbeat& heartbeat, int wanted_ticks) {
  const std::vector<int> ones(250'000, 1);
  std::vector<int> sums(ones.size());
  int rounds = 0;
  for (int fewest_ticks = 0; fewest_ticks < wanted_ticks; ++rounds) {
    co_await comm.all_reduce_into(ones, sums);
    if (sums.back() != comm.world()) throw std::logic_error("wrong sum");
    fewest_ticks = co_await comm.all_reduce(heartbeat.ticks, uvcoll::Op::min);
  }
  co_return rounds;
}

/// Stops the heartbeat however the work ends, which leaves the loop nothing to wait for.
uvcoll::Task<> serve(uvcoll::Comm& comm, Heartbeat& heartbeat, int wanted_ticks) {
  try {
    const int rounds = co_await sum_until(comm, heartbeat, wanted_ticks);
    std::printf("rank %d: %d sums, and meanwhile %d ticks, at most %ju ms apart\n", comm.rank(),
                rounds, heartbeat.ticks, std::uintmax_t{heartbeat.longest_gap_ms});
    co_await comm.close();
  } catch (...) {
    heartbeat.stop();
    throw;
  }
  heartbeat.stop();
}

}  // namespace

int main(int argc, char** argv) try {
  int wanted_ticks = 100;
  examples::parse_arguments(argc, argv, "", {{"--ticks", &wanted_ticks, 1, 1'000'000}});

  uv_loop_t* const loop = uv_default_loop();
  uvcoll::Options options = uvcoll::Options::from_env();
  options.loop = loop;
  uvcoll::Comm comm = uvcoll::init(options);

  Heartbeat heartbeat;
  heartbeat.start(loop);
  uvcoll::Task<> service = serve(comm, heartbeat, wanted_ticks);
  uv_run(loop, UV_RUN_DEFAULT);
  service.get();  // It has finished; this throws its error, if any.
  if (uv_loop_close(loop) != 0) throw std::logic_error("the loop still has handles");
} catch (const std::exception& error) {
  std::fprintf(stderr, "event_loop: %s\n", error.what());
  return 1;
}
