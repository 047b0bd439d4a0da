#include "common/callbacks.hpp"

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>
#include <uvcoll/errors.hpp>

#include "base/clock.hpp"
#include "base/log.hpp"
#include "base/thread.hpp"
#include "common/interpreter.hpp"
#include "common/per_process.hpp"

namespace uvcoll::python {
namespace {

using namespace std::chrono_literals;
using detail::Clock;

/// A callback that takes this long is taken to be waiting for a later one.
constexpr auto longest_turn = 100ms;
constexpr auto longest_idle = 200ms;
constexpr auto time_to_finish = 1s;

thread_local constinit bool runs_callbacks = false;
constinit bool holds_gil = false;

class CallbackThreads {
 public:
  void add(Callback callback, bool urgent) {
    const std::lock_guard lock(mutex_);
    (urgent ? urgent_ : in_order_).push_back(std::move(callback));
    keep_one_spare();
    changed_.notify_all();
  }

  void end_threads() {
    std::unique_lock lock(mutex_);
    ++enders_;
    changed_.notify_all();
    changed_.wait_for(lock, time_to_finish, [this] { return running_ + spare_ == 0; });
    --enders_;
  }

  void stop() {
    end_threads();
    stopped_ = true;
    end_threads();  // Only now is there an end to callbacks that add more.
  }

  [[nodiscard]] bool stopped() const noexcept { return stopped_; }

 private:
  [[nodiscard]] bool has_work() const {
    return !stopped_ && !(urgent_.empty() && in_order_.empty());
  }

  void keep_one_spare() try {
    if (spare_ != 0 || !has_work()) return;
    const auto run = [](void* self) -> void* {
      static_cast<CallbackThreads*>(self)->run();
      return nullptr;
    };
    const detail::Thread detached("uvcoll callback", run, this);
    ++spare_;
  } catch (const Error& error) {
    if (running_ == 0) detail::Log().write(LogLevel::error, error.what());
  }

  /// Empty when the thread is to end.
  Callback take(std::unique_lock<std::mutex>& lock) {
    const auto idle_until = Clock::now() + longest_idle;
    while (has_work() || (enders_ == 0 && Clock::now() < idle_until)) {
      if (has_work() && (!urgent_.empty() || Clock::now() >= next_turn_)) {
        auto& queue = urgent_.empty() ? in_order_ : urgent_;
        Callback next = std::exchange(queue.front(), nullptr);
        queue.pop_front();
        return next;
      }
      changed_.wait_until(
          lock, has_work() ? std::min(next_turn_, Clock::now() + longest_turn) : idle_until);
    }
    return nullptr;
  }

  void run() {
    runs_callbacks = true;
    sigset_t none;
    ::sigemptyset(&none);
    ::pthread_sigmask(SIG_SETMASK, &none, nullptr);  // A callback's children would inherit them.

    std::unique_lock lock(mutex_);
    while (Callback callback = take(lock)) {
      --spare_;
      ++running_;
      const std::uint64_t turn = ++turns_;
      next_turn_ = Clock::time_point::max();
      keep_one_spare();
      lock.unlock();
      run_in_turn(std::exchange(callback, nullptr), turn);
      lock.lock();
      if (turn == turns_) next_turn_ = {};
      --running_;
      ++spare_;
    }
    --spare_;
    changed_.notify_all();
  }

  /// The wait for the GIL is not the callback's own time.
  void run_in_turn(Callback callback, std::uint64_t turn) {
    std::optional<GilHeld> gil;
    if (holds_gil) gil.emplace();
    if (const std::lock_guard lock(mutex_); turn == turns_)
      next_turn_ = Clock::now() + longest_turn;
    std::exchange(callback, nullptr)();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Callback> in_order_;
  std::deque<Callback> urgent_;
  std::uint64_t turns_ = 0;
  Clock::time_point next_turn_;
  int running_ = 0;
  int spare_ = 0;
  int enders_ = 0;
  std::atomic<bool> stopped_ = false;
};

}  // namespace

void run_callback(Callback callback, bool urgent) noexcept {
  per_process<CallbackThreads>().add(std::move(callback), urgent);
}

void run_callbacks_with_gil() noexcept { holds_gil = true; }

bool is_callback_thread() noexcept { return runs_callbacks; }

void end_callback_threads() { per_process<CallbackThreads>().end_threads(); }

void stop_callbacks() { per_process<CallbackThreads>().stop(); }

bool callbacks_have_stopped() { return per_process<CallbackThreads>().stopped(); }

}  // namespace uvcoll::python
