#include "join/join_timer.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>
#include <utility>
#include <uvcoll/errors.hpp>

#include "base/log.hpp"
#include "base/process_hooks.hpp"
#include "base/text.hpp"
#include "base/thread.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::chrono::seconds explains_after{6};

/// Calls `tick` once a `Stopwatch::period` for as long as it lives, if it can get a thread.
class Ticker {
 public:
  explicit Ticker(std::function<void()> tick) : state_(std::make_unique<State>(std::move(tick))) {
    try {
      thread_ = Thread("uvcoll join", run, state_.get());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): only a log line is lost.
    }
  }
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;

  ~Ticker() {
    if (forks_ != fork_count()) {
      leak(std::pair(std::move(state_), std::move(thread_)));
      return;
    }
    std::unique_lock lock(state_->mutex);
    state_->over = true;
    lock.unlock();
    state_->ended.notify_one();
    thread_.join(std::nullopt);
  }

 private:
  struct State {
    explicit State(std::function<void()> action) : tick(std::move(action)) {}

    std::function<void()> tick;
    std::mutex mutex;
    std::condition_variable ended;
    bool over = false;
  };

  static void* run(void* argument) {
    State& state = *static_cast<State*>(argument);
    std::unique_lock lock(state.mutex);
    while (!state.ended.wait_for(lock, Stopwatch::period, [&] { return state.over; })) state.tick();
    return nullptr;
  }

  std::unique_ptr<State> state_;
  Thread thread_;
  unsigned forks_ = fork_count();
};

}  // namespace

JoinTimer::JoinTimer(int rank, const Options& options)
    : rank_(rank),
      limit_(options.join_timeout.count() == 0 ? forever : std::min(options.join_timeout, forever)),
      may_start_thread_(options.progress == Progress::thread && options.loop == nullptr) {}

bool JoinTimer::keeps_waiting(const std::function<std::string()>& explain,
                              std::chrono::milliseconds extra) {
  const Clock::duration waited = watch_.read();
  if (waited >= explains_after && !std::exchange(has_explained_, true)) {
    Log{rank_, std::nullopt}.write(LogLevel::warn,
                                   fmt::format("still joining after {}: rank {} is waiting for {}",
                                               describe(explains_after), rank_, explain()));
  }
  return waited - began_ < limit_ + extra;
}

void JoinTimer::during(const std::string& explanation, const std::function<void()>& call) {
  std::optional<Ticker> ticker;
  if (may_start_thread_) ticker.emplace([&] { keeps_waiting([&] { return explanation; }); });
  call();
  if (!ticker) watch_.count_whole_gap();
}

}  // namespace uvcoll::detail
