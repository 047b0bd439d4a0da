#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "contract/harness.hpp"

namespace contract {

/// Takes the process's log for as long as it lives.
class Warnings {
 public:
  explicit Warnings(std::function<void()> also = [] {}) {
    set_log_handler([this, also = std::move(also)](LogLevel level, std::string_view text) {
      also();
      const std::scoped_lock lock(mutex_);
      text_ += (level == LogLevel::warn ? "" : "not a warning: ") + std::string(text);
      ++count;
    });
  }
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings() { set_log_handler({}); }

  std::string text() {
    const std::scoped_lock lock(mutex_);
    return text_;
  }

  std::atomic<int> count = 0;

 private:
  std::mutex mutex_;
  std::string text_;
};

}  // namespace contract
