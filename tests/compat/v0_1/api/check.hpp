#pragma once

// The whole test framework. A failed check throws, so inside a rank it fails the `spawn`.

#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <exception>
#include <map>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <uvcoll/uvcoll.hpp>
#include <vector>

// Later releases may append fields to `Options`, which the initializers here cannot name.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define CHECK(...) compat::check(static_cast<bool>(__VA_ARGS__), __FILE__, __LINE__, #__VA_ARGS__)

#define CASE(name)                                           \
  void name();                                               \
  const bool name##_is_listed = compat::list(#name, (name)); \
  void name()

namespace compat {

using namespace std::chrono_literals;
using uvcoll::Array;
using uvcoll::Comm;
using uvcoll::DType;
using uvcoll::Future;
using uvcoll::Op;
using uvcoll::Options;
using uvcoll::spawn;
using uvcoll::Task;

using Ints = std::vector<int>;
using Sizes = std::vector<std::size_t>;

struct Point {
  int x;
  int y;

  friend bool operator==(const Point&, const Point&) = default;
};

inline std::map<std::string, void (*)()>& cases() {
  static std::map<std::string, void (*)()> all;
  return all;
}

inline bool list(const char* name, void (*body)()) { return cases().emplace(name, body).second; }

inline void check(bool holds, const char* file, int line, const char* text) {
  if (!holds) throw std::logic_error(std::string(file) + ":" + std::to_string(line) + ": " + text);
}

/// The `E` that `action` must throw.
template <class E, class Action>
E thrown(Action action) {
  try {
    action();
  } catch (const E& error) {
    return error;
  }
  throw std::logic_error("nothing was thrown");
}

/// Whether `action` throws an `E`.
template <class E, class Action>
bool throws(Action action) {
  try {
    action();
  } catch (const E&) {
    return true;
  }
  return false;
}

/// The result of `future`, which must be a future of exactly `T`.
template <class T>
T yields(Future<std::type_identity_t<T>> future) {
  return future.get();
}

/// Holds one rank back until another lets it go, with no clock and no help from the library.
class Gate {
 public:
  Gate() { CHECK(::pipe(ends_.data()) == 0); }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() {
    for (const int end : ends_) ::close(end);
  }

  void open() const { CHECK(::write(ends_[1], "", 1) == 1); }

  void pass() const {
    char byte = 0;
    while (::read(ends_[0], &byte, 1) != 1) CHECK(errno == EINTR);
  }

 private:
  std::array<int, 2> ends_{};
};

}  // namespace compat
