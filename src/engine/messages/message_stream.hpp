#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/byte_buffer.hpp"
#include "base/byte_stream.hpp"
#include "engine/context.hpp"
#include "engine/group_members.hpp"
#include "engine/messages/backlog.hpp"
#include "engine/messages/envelope.hpp"
#include "engine/messages/memory_link.hpp"

namespace uvcoll::detail {

/// Headers and bodies, both ways, over the message links to one peer.
class MessageStream {
 public:
  MessageStream(EngineContext& context, const GroupMembers& members, int peer);

  /// Writes what fits, and keeps a copy of the rest.
  void write_copy(Bytes header, Bytes body);
  /// Writes `body` from where it lies. `flush` returns `request` once that is over.
  void write_in_place(Bytes header, Bytes body, Request& request);
  /// Writes on, until it is blocked or has finished a request.
  Request* flush();
  /// Forgets all that has not been written, but for one request at a time, which it returns.
  Request* discard();

  [[nodiscard]] bool flushed() const noexcept { return batch_.empty() && outgoing_.empty(); }
  [[nodiscard]] const Backlog& backlog() const noexcept { return outgoing_; }
  /// What keeps it from being flushed.
  [[nodiscard]] WaitFor blocked_for() const noexcept { return blocked_for_; }

  /// The next header, once it is all there. Throws if it makes no sense.
  const MessageHeader* read_header();
  /// Reads on into `rest`, which shrinks. True once the body is complete.
  bool read_body(MutableBytes& rest);
  /// The same for a strided receive, of whose body `left` bytes are still to come.
  bool unpack_body(const Request& receive, std::size_t& left);

  void prefetch() const {
    if (reader_ != nullptr) reader_->prefetch();
    if (writer_ != nullptr) writer_->prefetch();
  }

  [[nodiscard]] std::uint64_t progress() const noexcept { return progress_; }

 private:
  std::size_t write(Bytes head, Bytes body, ZeroCopy zero_copy);
  void fill_batch();
  bool write_batch();
  bool write_first();
  Request* pop_first();
  bool fill(MutableBytes& rest);

  EngineContext& context_;
  GroupId group_;
  LinkId link_;
  std::optional<MemoryLink> loopback_;
  StreamWriter* writer_ = nullptr;
  StreamReader* reader_ = nullptr;

  // Tiny messages that have had to wait leave together, before the rest.
  Bytes batch_;
  ByteBuffer batch_memory_;
  Backlog outgoing_;
  std::size_t written_ = 0;  // Of its first message.
  WaitFor blocked_for_ = WaitFor::room;
  MessageHeader header_{};
  std::size_t header_read_ = 0;
  std::uint64_t progress_ = 0;
};

}  // namespace uvcoll::detail
