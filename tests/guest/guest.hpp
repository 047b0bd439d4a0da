#pragma once

// A program in which rank 1 does one thing in one place, and both ranks say what came of it.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <uvcoll/uvcoll.hpp>
#include <vector>

namespace guest {

/// What the program holds of its job.
struct Job {
  std::optional<uvcoll::Comm> comm;
  uvcoll::Future<int> ready;
  std::vector<int> buffer{0};
  uvcoll::Future<std::size_t> borrow;  // Of `buffer`, by a receive that nothing matches.
};

using Action = std::function<void(Job&)>;
/// Makes one all-reduce of ones with rank 0, and runs `act` before, in or after it.
using Place = std::function<void(Job&, const std::function<void()>& act)>;

const std::map<std::string, Action>& actions();
const std::map<std::string, Place>& places();

/// Prints "label: text" with one write. In a forked child the label begins with "child's".
void say(const std::string& label, const std::string& text);
/// Says what `attempt` returns, or what it throws.
void report(const std::string& label, const std::function<int()>& attempt);

}  // namespace guest
