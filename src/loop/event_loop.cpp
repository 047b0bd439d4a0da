#include "loop/event_loop.hpp"

#include <fcntl.h>
#include <sys/epoll.h>

#include <array>
#include <cerrno>
#include <cstdint>

namespace uvcoll::detail {
namespace {

/// Made in advance, so that a rank's first sleep on a pipe, whenever it comes, allocates nothing.
constexpr std::size_t handles_in_advance = 16;
constexpr std::size_t descriptors_in_advance = 128;

void set_loop_close_on_fork(const uv_loop_t& loop, bool closes) {
  for (const int fd :
       {loop.backend_fd, loop.async_io_watcher.fd, loop.signal_pipefd[0], loop.signal_pipefd[1]}) {
    set_close_on_fork(fd, closes);
  }
}

}  // namespace

void check_uv(int status, std::string_view attempt) {
  if (status >= 0) return;
  errno = -status;
  throw_errno(attempt);
}

void EventLoop::CloseLoop::operator()(uv_loop_t* loop) const noexcept {
  const std::unique_ptr<uv_loop_t> memory(loop);
  uv_run(loop, UV_RUN_DEFAULT);  // Every handle is closing; this lets them finish.
  const ForkLock lock;
  set_loop_close_on_fork(*loop, false);
  uv_loop_close(loop);
}

std::unique_ptr<uv_loop_t, EventLoop::CloseLoop> EventLoop::open_loop() {
  auto memory = std::make_unique<uv_loop_t>();
  // Where descriptors run out, libuv leaks one or aborts the process.
  (void)std::array{Pipe::open(0), Pipe::open(0), Pipe::open(0)};
  // Its first loop adds a fork handler, which must not happen while we hold back a fork.
  // Unlike a static's guard, this is never left held in a child.
  static constinit uv_once_t first_loop = UV_ONCE_INIT;
  uv_once(&first_loop, [] {
    uv_loop_t loop;
    if (uv_loop_init(&loop) != 0) return;
    // ThreadSanitizer does not see libuv close, and needs this to order the descriptors' next use.
    const ForkLock lock;
    uv_loop_close(&loop);
  });
  const OpeningDescriptors opening;
  check_uv(uv_loop_init(memory.get()), "open a libuv loop");
  set_loop_close_on_fork(*memory, true);
  return std::unique_ptr<uv_loop_t, CloseLoop>(memory.release());
}

EventLoop::EventLoop()
    : loop_(open_loop()),
      waker_(open_handle(BlankHandle<uv_async_t>(), this, uv_async_init, loop_.get(), nullptr)),
      timer_(open_handle(BlankHandle<uv_timer_t>(), this, uv_timer_init, loop_.get())) {
  watches_.reserve(descriptors_in_advance);
  ready_.reserve(descriptors_in_advance);
  spare_handles_.resize(handles_in_advance);
}

std::span<const Descriptor* const> EventLoop::sleep(std::span<const Interest> interests,
                                                    Timeout timeout) {
  if (inherited_) return {};
  update_watches(interests);
  ready_.clear();
  const bool waits = !timeout || timeout->count() > 0;
  if (timeout && waits) {
    uv_update_time(loop_.get());
    // libuv may run a timer before it polls, and would then sleep on with no limit.
    const auto stop = [](uv_timer_t* timer) { uv_stop(timer->loop); };
    uv_timer_start(timer_.get(), stop, static_cast<std::uint64_t>(timeout->count()), 0);
  }
  sleeper_.store(this_thread_id(), std::memory_order_relaxed);
  uv_run(loop_.get(), waits ? UV_RUN_ONCE : UV_RUN_NOWAIT);
  sleeper_.store(0, std::memory_order_relaxed);
  uv_timer_stop(timer_.get());
  return ready_;
}

void EventLoop::wake() noexcept {
  if (!inherited_) uv_async_send(waker_.get());
}

void EventLoop::in_forked_child() noexcept {
  inherited_ = true;
  if (!lent_ && !sleeps_here()) return;
  // libuv may yet poll it, from the application's loop or after a signal handler, and would abort
  // if it were closed.
  const int number = uv_backend_fd(loop_.get());
  const int blank = ::epoll_create1(0);
  ::dup3(blank, number, O_CLOEXEC);
  ::close(blank);
  set_close_on_fork(number, false);
}

void EventLoop::catch_signal(int signal) {
  auto& handle = signal_handles_.emplace_back(
      open_handle(BlankHandle<uv_signal_t>(), this, uv_signal_init, loop_.get()));
  const auto note = [](uv_signal_t* caught, int number) {
    static_cast<EventLoop*>(caught->data)->signals_.push_back(number);
  };
  check_uv(uv_signal_start(handle.get(), note, signal), "catch a signal");
}

void EventLoop::update_watches(std::span<const Interest> interests) {
  for (const Interest& interest : interests) {
    watch_for(interest.descriptor).wanted |=
        (interest.readable ? UV_READABLE : 0) | (interest.writable ? UV_WRITABLE : 0);
  }
  for (Watch& watch : watches_) {
    const int wanted = std::exchange(watch.wanted, 0);
    if (watch.descriptor.use_count() == 1) {  // Its owner is done with it.
      watch.handle.reset();
      watch = {};
    } else if (wanted != watch.events) {  // Each change costs a system call.
      watch.events = wanted;
      check_uv(wanted == 0 ? uv_poll_stop(watch.handle.get())
                           : uv_poll_start(watch.handle.get(), wanted, on_ready),
               "watch a descriptor");
    }
  }
}

EventLoop::Watch& EventLoop::watch_for(const SharedDescriptor& descriptor) {
  const auto number = static_cast<std::size_t>(descriptor->get());
  if (number >= watches_.size()) watches_.resize(number + 1);
  Watch& watch = watches_[number];
  if (!watch.handle) {
    if (spare_handles_.empty()) spare_handles_.emplace_back();
    auto memory = std::move(spare_handles_.back());
    spare_handles_.pop_back();
    watch.handle =
        open_handle(std::move(memory), this, uv_poll_init, loop_.get(), descriptor->get());
    watch.descriptor = descriptor;
  }
  return watch;
}

void EventLoop::on_ready(uv_poll_t* handle, int status, int /*events*/) {
  auto& self = *static_cast<EventLoop*>(handle->data);
  uv_os_fd_t number = 0;
  uv_fileno(reinterpret_cast<uv_handle_t*>(handle), &number);
  Watch& watch = self.watches_[static_cast<std::size_t>(number)];
  if (status < 0) watch.events = 0;  // On POLLERR libuv stops the handle; a read will say why.
  self.ready_.push_back(watch.descriptor.get());
}

}  // namespace uvcoll::detail
