#pragma once

// A link is a one-way stream of bytes between two ranks. No call on it ever waits.

#include <cstddef>
#include <cstdint>

#include "collectives/bytes.hpp"

namespace uvcoll::detail {

/// Whether a link may read the writer's memory after `write` has returned.
enum class Lending : bool { forbidden, allowed };

/// The writing end.
class Outlet {
 public:
  Outlet() = default;
  Outlet(const Outlet&) = delete;
  Outlet& operator=(const Outlet&) = delete;
  virtual ~Outlet() = default;

  /// Takes what fits of `head` and then `body`, and returns how many bytes that was.
  virtual std::size_t write(Bytes head, Bytes body, Lending lending) = 0;

  /// Whether lent memory has yet to be acknowledged. Until then it must not change.
  virtual bool on_loan() { return false; }
};

/// The reading end.
class Inlet {
 public:
  Inlet() = default;
  Inlet(const Inlet&) = delete;
  Inlet& operator=(const Inlet&) = delete;
  virtual ~Inlet() = default;

  /// Shows up to `most` of the next bytes, at any alignment, until `consume` passes them.
  virtual Bytes peek(std::size_t most) = 0;
  virtual void consume(std::size_t count) = 0;

  /// Moves the next bytes to `into`, which is not empty, and returns how many there were.
  virtual std::size_t read(MutableBytes into) {
    const Bytes shown = peek(into.size());
    copy_bytes(into.data(), shown);
    if (!shown.empty()) consume(shown.size());
    return shown.size();
  }

  /// Marks the end of a body, which returns it if it was lent.
  virtual void acknowledge() {}
};

/// What a blocked transfer is waiting for a peer to do.
struct Wait {
  enum class For : std::uint8_t { data, room, loan };

  int peer;
  For what;
};

/// One rank's links to the others of its group.
class Links {
 public:
  /// Makes the link on first use.
  virtual Outlet& outlet(int peer) = 0;
  /// Null until the peer has made the link.
  virtual Inlet* inlet(int peer) = 0;

 protected:
  ~Links() = default;
};

}  // namespace uvcoll::detail
