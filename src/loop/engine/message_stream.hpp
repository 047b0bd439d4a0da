#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory_resource>
#include <optional>
#include <vector>

#include "collectives/link.hpp"
#include "collectives/memory_link.hpp"
#include "loop/engine/circle.hpp"
#include "loop/engine/envelope.hpp"

namespace uvcoll::detail {

/// Labels and bodies, both ways, over the message links to one peer.
class MessageStream {
 public:
  MessageStream(Surroundings& surroundings, const Circle& circle, int peer);

  /// Writes what fits, and keeps a copy of the rest.
  void write_copy(Bytes label, Bytes body);
  /// Writes `body` from where it lies. `flush` returns `request` once that is over.
  void write_in_place(Bytes label, Bytes body, Request& request);
  /// Writes on, until it is blocked or has finished a request.
  Request* flush();
  /// Forgets all that has not been written, but for one request at a time, which it returns.
  Request* discard();

  [[nodiscard]] bool flushed() const noexcept { return outgoing_.empty(); }
  /// What keeps it from being flushed.
  [[nodiscard]] Wait::For blocked_for() const noexcept { return blocked_for_; }

  /// The next label, once it is all there. Throws if it makes no sense.
  const Label* read_label();
  /// Reads on into `rest`, which shrinks. True once the body is complete.
  bool read_body(MutableBytes& rest);

  [[nodiscard]] std::uint64_t progress() const noexcept { return progress_; }

 private:
  struct Outgoing {
    std::pmr::vector<std::byte> copy;
    Bytes in_place;
    Request* request;
    std::size_t written = 0;
  };

  std::size_t write(Bytes head, Bytes body, Lending lending);
  bool fill(MutableBytes& rest);

  Surroundings& surroundings_;
  LinkId link_;
  std::optional<MemoryLink> loopback_;
  Outlet* outlet_ = nullptr;
  Inlet* inlet_ = nullptr;

  std::pmr::deque<Outgoing> outgoing_;
  Wait::For blocked_for_ = Wait::For::room;
  Label label_{};
  std::size_t label_read_ = 0;
  std::uint64_t progress_ = 0;
};

}  // namespace uvcoll::detail
