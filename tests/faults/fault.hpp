#pragma once

// Helpers for jobs that are meant to fail.

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <memory>
#include <sstream>
#include <string>
#include <thread>
#include <uvcoll/uvcoll.hpp>

#include "base/descriptor.hpp"
#include "support/catch.hpp"

namespace fault {

using namespace std::chrono_literals;
using namespace uvcoll;

using Body = std::function<void(Comm&)>;

/// With no timeout on calls, a fault that went unnoticed would show as the run's `TimeoutError`.
inline Options on_every_transport() {
  Options options{.transport = GENERATE(Transport::pipe, Transport::shm, Transport::tcp),
                  .op_timeout = 0ms};
  UNSCOPED_INFO("transport " << to_string(options.transport));
  return options;
}

inline RankError failure_of(int world, const Options& options, const Body& body) {
  try {
    spawn(world, body, options);
  } catch (const RankError& error) {
    return error;
  }
  throw std::logic_error("the job succeeded");
}

template <class Cause>
bool caused_by(const RankError& error) {
  UNSCOPED_INFO(error.what());
  try {
    std::rethrow_exception(error.cause());
  } catch (const Error& cause) {
    return dynamic_cast<const Cause*>(&cause) != nullptr;
  }
}

/// Runs `body` in a process of its own, which it may change at will.
inline std::string in_isolation(const std::function<std::string()>& body) {
  const Options no_thread{.run_timeout = 200s, .progress = Progress::caller};
  return spawn(1, [&](Comm&) { return body(); }, no_thread)[0];
}

/// Numbers that outlive the ranks that set them.
class SharedNumbers {
 public:
  std::atomic<int>& operator[](int index) const {
    return (*cells_)[static_cast<std::size_t>(index)];
  }

  void await(int index) const {
    while ((*this)[index] == 0) std::this_thread::sleep_for(1ms);
  }

 private:
  using Cells = std::array<std::atomic<int>, 64>;
  struct Unmap {
    void operator()(Cells* cells) const { ::munmap(cells, sizeof(Cells)); }
  };

  std::unique_ptr<Cells, Unmap> cells_{static_cast<Cells*>(
      ::mmap(nullptr, sizeof(Cells), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))};
};

inline std::string contents_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/// A file in memory that ranks can send their output to.
class Capture {
 public:
  void take_over(int fd) const { ::dup2(::fileno(file_.get()), fd); }
  [[nodiscard]] std::string text() const {
    return contents_of("/proc/self/fd/" + std::to_string(::fileno(file_.get())));
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { (void)std::fclose(file); }
  };

  std::unique_ptr<std::FILE, Close> file_{::fdopen(::memfd_create("capture", 0), "r")};
};

/// 'R', 'S', 'T', 'Z' and so on; 0 if there is no such process.
inline char state_of(int pid) {
  const std::string stat = contents_of("/proc/" + std::to_string(pid) + "/stat");
  return stat.empty() ? '\0' : stat[stat.rfind(')') + 2];
}

/// The rank that `future` blames, or -1 if it does not fail with a `PeerError`.
template <class T>
int blamed_by(Future<T> future) {
  try {
    future.get();
  } catch (const PeerError& error) {
    return error.rank();
  }
  return -1;
}

[[noreturn]] inline void sleep_for_ever() {
  while (true) ::pause();
}

}  // namespace fault
