#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"

namespace uvcoll::detail {

/// Writes to standard error. If that fails, there is nobody to tell.
inline void say(std::string_view text) { (void)write_all(STDERR_FILENO, text_bytes(text)); }
/// For when nobody may be reading that.
void say_within(std::string text, std::chrono::milliseconds limit);

/// Copies what ranks print to this process's own output, by whole lines.
///
/// It has a thread to itself. So when nobody reads that output, it is the ranks that wait, and not
/// the supervisor; and no more than a line is ever held for each.
class OutputForwarder {
 public:
  struct Source {
    SharedDescriptor pipe;
    int destination;
    std::string tag;  // Put before each line.
  };

  explicit OutputForwarder(std::vector<Source> sources);
  OutputForwarder(const OutputForwarder&) = delete;
  OutputForwarder& operator=(const OutputForwarder&) = delete;
  ~OutputForwarder();

  void add(std::vector<Source> sources);
  /// Forwards what the pipes still hold, and stops. False if that is not over within `limit`.
  bool finish(std::chrono::milliseconds limit);
  /// Whether a write has failed. The job goes on, after a warning.
  [[nodiscard]] bool lost_output() const;

 private:
  class Worker;

  std::shared_ptr<Worker> worker_;  // Shared with the thread, which may be stuck in a write.
  std::future<void> done_;
};

}  // namespace uvcoll::detail
