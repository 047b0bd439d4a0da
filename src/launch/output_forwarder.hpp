#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace uvcoll::detail {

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

  /// Forwards what the pipes still hold, and stops. False if that is not over within `limit`.
  /// Throws if any output could not be written.
  bool finish(std::chrono::milliseconds limit);

 private:
  class Worker;

  std::shared_ptr<Worker>
      worker_;  // Shared with the thread, which may be stuck in a write for ever.
  std::future<void> done_;
};

}  // namespace uvcoll::detail
