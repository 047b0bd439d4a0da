#pragma once

// What a spawned rank reports to its parent: what it returned, or what it threw.

#include <optional>
#include <string>
#include <uvcoll/detail/codec.hpp>

#include "base/descriptor.hpp"
#include "launch/throw_trace.hpp"

namespace uvcoll::detail {

struct Thrown {
  /// Of the exception that is being handled.
  static Thrown current(StackTrace trace);

  std::string type;
  std::string what;
  StackTrace trace;
};

void report_result(const Descriptor& pipe, const Encoded& result);
void report_thrown(const Descriptor& pipe, const Thrown& thrown);

/// False also for a report that was cut short.
bool holds_result(const Encoded& report);
Encoded result_in(Encoded report);
std::optional<Thrown> thrown_in(const Encoded& report);

/// A line for each frame: its function, and with debug information its file and line.
std::string describe(std::span<const std::uintptr_t> trace);

/// A C++ name as people write it.
std::string demangle(const char* name);

}  // namespace uvcoll::detail
