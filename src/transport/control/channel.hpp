#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"
#include "transport/tcp/tls.hpp"

namespace uvcoll::detail {

/// Small frames, some with descriptors, both ways over a stream socket. It never waits.
class Channel {
 public:
  static constexpr std::size_t max_frame_bytes = 1 * MiB;
  static constexpr std::size_t max_descriptors = 3;

  struct Frame {
    std::uint8_t kind;
    Bytes payload;  // Valid until the next `receive`.
    std::vector<Descriptor> descriptors;
  };

  /// With no socket, frames queue up until `attach`.
  explicit Channel(SharedDescriptor socket = nullptr) : Channel(Socket{std::move(socket)}) {}
  explicit Channel(Socket socket);
  void attach(Socket socket);

  /// Sends what it can, and queues the rest. Frames to a peer that has gone are dropped.
  void send(std::uint8_t kind, Bytes payload, std::vector<SharedDescriptor> descriptors = {});
  void flush();
  /// Sends a last, empty frame, unless an earlier one may be half sent. The other end then sees
  /// its end.
  void end_with(std::uint8_t kind) const noexcept;

  /// The next whole frame, if one has come. Throws on bytes that are no frame.
  std::optional<Frame> receive();
  /// For one over TCP, now and then. It ends if the other host has gone silent, and throws a
  /// `ConnectionError` if encrypted bytes have gone missing.
  void check_health(std::chrono::milliseconds host_timeout);

  [[nodiscard]] bool flushed() const noexcept { return outgoing_.empty(); }
  /// Whether the other end has closed, and all that it sent has been received.
  [[nodiscard]] bool ended() const noexcept { return ended_; }
  /// Whether it has failed because the other host is out of reach.
  [[nodiscard]] bool cut_off() const noexcept { return cut_off_; }
  [[nodiscard]] const Descriptor* socket() const noexcept { return socket_.get(); }

  void watch(Interests& interests) const;

 private:
  struct Attachment {
    std::size_t offset;  // Of its frame in `outgoing_`.
    std::vector<SharedDescriptor> descriptors;
  };

  bool has_broken(int error_number);
  bool send_some();
  bool receive_some();
  std::optional<Frame> take_frame();

  SharedDescriptor socket_;
  std::shared_ptr<Tls> tls_;
  std::vector<std::byte> outgoing_;
  std::size_t sent_ = 0;
  std::deque<Attachment> attachments_;
  bool was_refused_ = false;  // The latest try to send, for any reason.
  bool socket_is_full_ = false;

  std::vector<std::byte> incoming_;
  std::size_t taken_ = 0;
  std::deque<Descriptor> descriptors_;
  bool ended_ = false;
  bool cut_off_ = false;
};

}  // namespace uvcoll::detail
