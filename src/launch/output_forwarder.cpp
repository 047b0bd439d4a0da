#include "launch/output_forwarder.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "loop/event_loop.hpp"

namespace uvcoll::detail {
namespace {

/// A longer line is passed on in pieces, between which other ranks' lines may come.
constexpr std::size_t longest_line = 1 * MiB;

/// Unlike that of `std::async`, the future does not wait for a thread that is stuck.
template <class Work>
std::future<void> run_detached(Work work) {
  std::packaged_task<void()> task(std::move(work));
  std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  return done;
}

}  // namespace

void say_within(std::string text, std::chrono::milliseconds limit) {
  run_detached([text = std::move(text)] { say(text); }).wait_for(limit);
}

class OutputForwarder::Worker {
 public:
  void add(std::vector<Source> sources) {
    const std::lock_guard lock(mutex_);
    for (Source& source : sources) {
      ::fcntl(source.pipe->get(), F_SETFL, O_NONBLOCK);
      added_.push_back({std::move(source)});
    }
    loop_.wake();
  }

  void run() {
    while (!stopping_) {
      update_streams();
      Interests interests;
      for (const Stream& stream : streams_) interests.push_back({stream.pipe});
      const auto ready = loop_.sleep(interests, std::nullopt);
      for (Stream& stream : streams_) {
        if (is_among(ready, stream.pipe.get())) read_once(stream);
      }
    }
    update_streams();
    for (Stream& stream : streams_) {
      while (stream.pipe && read_once(stream)) {
      }
      end(stream);
    }
  }

  void stop() {
    stopping_ = true;
    loop_.wake();
  }

  std::atomic<bool> lost_output = false;

 private:
  struct Stream : Source {
    std::string held{};  // The start of a line.
  };

  void update_streams() {
    streams_.remove_if([](const Stream& stream) { return !stream.pipe; });
    const std::lock_guard lock(mutex_);
    streams_.splice(streams_.end(), added_);
  }

  bool read_once(Stream& stream) {
    const ssize_t count = ::read(stream.pipe->get(), buffer_.data(), buffer_.size());
    if (count <= 0) {
      if (count == 0 || (errno != EAGAIN && errno != EINTR)) end(stream);
      return false;
    }
    const std::string_view fresh(buffer_.data(), static_cast<std::size_t>(count));
    const std::size_t whole = fresh.rfind('\n') + 1;
    stream.held += fresh.substr(0, whole);
    if (whole != 0) forward(stream);
    stream.held += fresh.substr(whole);
    if (stream.held.size() >= longest_line) forward(stream);
    return true;
  }

  void end(Stream& stream) {
    if (!stream.held.empty() || mid_line(stream) == &stream) {
      stream.held += '\n';
      forward(stream);
    }
    stream.pipe.reset();
  }

  void forward(Stream& stream) {
    const Stream*& unfinished = mid_line(stream);
    text_.assign(unfinished != nullptr && unfinished != &stream ? 1 : 0, '\n');
    bool starts_line = unfinished != &stream;
    for (std::string_view rest = stream.held; !rest.empty(); starts_line = true) {
      const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1);
      if (starts_line) text_ += stream.tag;
      text_ += line;
      rest.remove_prefix(line.size());
    }
    unfinished = text_.ends_with('\n') ? nullptr : &stream;
    stream.held.clear();
    // It keeps reading after an error, or the ranks would wait for ever.
    if (write_all(stream.destination, text_bytes(text_)) || lost_output.exchange(true)) return;
    say("uvcoll run: output is being lost: " + std::generic_category().message(errno) + '\n');
  }

  /// The stream, if any, whose line is unfinished where this one goes.
  const Stream*& mid_line(const Stream& stream) {
    return mid_line_[stream.destination == STDOUT_FILENO ? 0 : 1];
  }

  std::list<Stream> streams_;
  std::mutex mutex_;
  std::list<Stream> added_;  // Guarded by the mutex.
  EventLoop loop_;
  std::atomic<bool> stopping_ = false;
  std::array<const Stream*, 2> mid_line_{};
  std::array<char, 64 * KiB> buffer_{};
  std::string text_;
};

OutputForwarder::OutputForwarder(std::vector<Source> sources)
    : worker_(std::make_shared<Worker>()),
      done_(run_detached([worker = worker_] { worker->run(); })) {
  add(std::move(sources));
}

void OutputForwarder::add(std::vector<Source> sources) { worker_->add(std::move(sources)); }

OutputForwarder::~OutputForwarder() { worker_->stop(); }

bool OutputForwarder::finish(std::chrono::milliseconds limit) {
  worker_->stop();
  if (done_.wait_for(limit) != std::future_status::ready) return false;
  done_.get();
  return true;
}

bool OutputForwarder::lost_output() const { return worker_->lost_output; }

}  // namespace uvcoll::detail
