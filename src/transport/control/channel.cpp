#include "transport/control/channel.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <span>
#include <utility>
#include <uvcoll/detail/codec.hpp>

#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::size_t read_bytes = 4 * KiB;

struct FrameHeader {
  std::uint32_t payload_bytes;
  std::uint16_t descriptors;
  std::uint16_t kind;
};

/// One run of bytes, and room for the descriptors that go with its first.
class SocketMessage {
 public:
  explicit SocketMessage(MutableBytes bytes) : part_{bytes.data(), bytes.size()} {
    header_.msg_iov = &part_;
    header_.msg_iovlen = 1;
  }
  SocketMessage(const SocketMessage&) = delete;
  SocketMessage& operator=(const SocketMessage&) = delete;

  ssize_t send(const Descriptor& socket, std::span<const SharedDescriptor> descriptors) {
    if (!descriptors.empty()) {
      header_.msg_control = control_.data();
      header_.msg_controllen = CMSG_SPACE(descriptors.size() * sizeof(int));
      cmsghdr* rights = CMSG_FIRSTHDR(&header_);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      rights->cmsg_len = CMSG_LEN(descriptors.size() * sizeof(int));
      for (std::size_t i = 0; i != descriptors.size(); ++i) {
        const int fd = descriptors[i]->get();
        std::memcpy(CMSG_DATA(rights) + (i * sizeof(int)), &fd, sizeof(int));
      }
    }
    return ::sendmsg(socket.get(), &header_, MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  ssize_t receive(const Descriptor& socket, std::deque<Descriptor>& descriptors) {
    header_.msg_control = control_.data();
    header_.msg_controllen = control_.size();
    const OpeningDescriptors opening;
    const ssize_t count = ::recvmsg(socket.get(), &header_, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (count <= 0) return count;
    if (cmsghdr* rights = CMSG_FIRSTHDR(&header_); rights && rights->cmsg_type == SCM_RIGHTS) {
      for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
        descriptors.emplace_back(load<int>(reinterpret_cast<std::byte*>(CMSG_DATA(rights)) + at));
      }
    }
    if ((header_.msg_flags & MSG_CTRUNC) != 0) {
      errno = EMFILE;
      throw_errno("receive a link from another rank");
    }
    return count;
  }

 private:
  iovec part_;
  msghdr header_{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(Channel::max_descriptors * sizeof(int))> control_{};
};

}  // namespace

Channel::Channel(Socket socket) {
  attach(std::move(socket));
  outgoing_.reserve(read_bytes);
  incoming_.reserve(2 * read_bytes);
}

void Channel::attach(Socket socket) {
  socket_ = std::move(socket.descriptor);
  tls_ = std::move(socket.tls);
  if (tls_) tls_->expect_whole_records();
  flush();
}

bool Channel::has_broken(int error_number) {
  cut_off_ = cut_off_ || means_unreachable(error_number);
  return cut_off_ || error_number == EPIPE || error_number == ECONNRESET;
}

void Channel::send(std::uint8_t kind, Bytes payload, std::vector<SharedDescriptor> descriptors) {
  const FrameHeader header{static_cast<std::uint32_t>(payload.size()),
                           static_cast<std::uint16_t>(descriptors.size()), kind};
  if (!descriptors.empty()) attachments_.push_back({outgoing_.size(), std::move(descriptors)});
  append(outgoing_, bytes_of(header));
  append(outgoing_, payload);
  flush();
}

void Channel::flush() {
  while (sent_ != outgoing_.size()) {
    if (!socket_ || !send_some()) return;
  }
  outgoing_.clear();
  sent_ = 0;
}

void Channel::end_with(std::uint8_t kind) const noexcept {
  if (!socket_) return;
  const FrameHeader header{0, 0, kind};
  // An `exit` may have interrupted `send`, but a socket with room takes so little whole or not at
  // all.
  const bool is_whole_or_unsent =
      (sent_ == 0 || sent_ == outgoing_.size()) && !was_refused_ && outgoing_.size() <= read_bytes;
  if (flushed() || is_whole_or_unsent) {
    tls_ ? tls_->send(bytes_of(header))
         : ::send(socket_->get(), &header, sizeof(header), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  ::shutdown(socket_->get(), SHUT_WR);
}

bool Channel::send_some() {
  const bool attaches = !attachments_.empty() && attachments_.front().offset == sent_;
  const std::size_t next = attaches ? 1 : 0;
  const std::size_t end = next < attachments_.size() ? attachments_[next].offset : outgoing_.size();
  const MutableBytes bytes = std::span(outgoing_).subspan(sent_, end - sent_);
  std::span<const SharedDescriptor> descriptors;
  if (attaches) descriptors = attachments_.front().descriptors;
  const ssize_t count = tls_ ? tls_->send(bytes) : SocketMessage(bytes).send(*socket_, descriptors);
  was_refused_ = count < 0;
  socket_is_full_ = was_refused_ && errno == EAGAIN;
  if (count >= 0) {
    sent_ += static_cast<std::size_t>(count);
    if (attaches) attachments_.pop_front();
    return true;
  }
  if (has_broken(errno)) {
    sent_ = outgoing_.size();
    attachments_.clear();
    return true;
  }
  // Descriptors in transit count against the user's limit, until their receivers take them.
  if (errno == EAGAIN || errno == EINTR || errno == ETOOMANYREFS) return false;
  throw_errno("send to another process");
}

std::optional<Channel::Frame> Channel::receive() {
  std::optional<Frame> frame = take_frame();
  while (!frame && receive_some()) frame = take_frame();
  return frame;
}

std::optional<Channel::Frame> Channel::take_frame() {
  const Bytes held = Bytes(incoming_).subspan(taken_);
  if (held.size() < sizeof(FrameHeader)) return std::nullopt;
  const auto header = load<FrameHeader>(held.data());
  Reader::require(header.payload_bytes <= max_frame_bytes && header.kind <= UINT8_MAX &&
                  header.descriptors <= descriptors_.size());
  if (held.size() - sizeof(FrameHeader) < header.payload_bytes) return std::nullopt;

  Frame frame{static_cast<std::uint8_t>(header.kind),
              held.subspan(sizeof(FrameHeader), header.payload_bytes),
              {}};
  for (int i = 0; i != header.descriptors; ++i) {
    frame.descriptors.push_back(std::move(descriptors_.front()));
    descriptors_.pop_front();
  }
  taken_ += sizeof(FrameHeader) + header.payload_bytes;
  return frame;
}

bool Channel::receive_some() {
  if (!socket_ || ended_) return false;
  Reader::require(descriptors_.size() <= max_descriptors);
  incoming_.erase(incoming_.begin(),
                  incoming_.begin() + static_cast<std::ptrdiff_t>(std::exchange(taken_, 0)));
  std::array<std::byte, read_bytes> buffer;  // NOLINT(*-member-init): only what is read is used.
  const ssize_t count =
      tls_ ? tls_->receive(buffer) : SocketMessage(buffer).receive(*socket_, descriptors_);
  if (count > 0) {
    append(incoming_, Bytes(buffer).first(static_cast<std::size_t>(count)));
    return true;
  }
  ended_ = count == 0 || has_broken(errno);
  if (!ended_ && errno != EAGAIN && errno != EINTR) throw_errno("receive from another process");
  return false;
}

void Channel::check_health(std::chrono::milliseconds host_timeout) {
  if (!socket_ || ended_) return;
  if (has_gone_silent(*socket_, host_timeout)) cut_off_ = ended_ = true;
  if (tls_) tls_->check_for_loss(host_timeout);
}

void Channel::watch(Interests& interests) const {
  if (socket_ && !ended_) interests.push_back({socket_, true, socket_is_full_});
}

}  // namespace uvcoll::detail
