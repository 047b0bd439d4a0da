#pragma once

#include <cstdint>

#include "base/descriptor.hpp"

namespace uvcoll::detail {

/// A Unix datagram socket, through which any process on this host can wake a loop. A ring says
/// nothing, so it does not matter whose it is.
class DatagramBell {
 public:
  /// The abstract name that the kernel chose for it.
  using Name = std::uint64_t;

  DatagramBell();

  [[nodiscard]] Name name() const noexcept { return name_; }
  /// Readable once it has been rung.
  [[nodiscard]] const SharedDescriptor& socket() const noexcept { return socket_; }

  void ring(Name other) const;
  void drain() const;

 private:
  SharedDescriptor socket_;
  Name name_ = 0;
};

}  // namespace uvcoll::detail
