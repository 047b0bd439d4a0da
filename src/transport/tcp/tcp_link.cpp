#include "transport/tcp/tcp_link.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <utility>

namespace uvcoll::detail {
namespace {

// A connection that fails just stops. Whether its peer has died, failed or left, the control
// channels know better.

bool is_fatal(ssize_t result) { return result < 0 && errno != EAGAIN && errno != EINTR; }

ssize_t send_plain(const Descriptor& socket, Bytes head, Bytes body) {
  std::array parts{to_iovec(head), to_iovec(body)};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  return ::sendmsg(socket.get(), &message, MSG_NOSIGNAL);
}

class TcpWriter final : public LinkWriter {
 public:
  explicit TcpWriter(std::shared_ptr<TcpConnection> connection)
      : connection_(std::move(connection)) {}

  std::size_t write(Bytes head, Bytes body, ZeroCopy /*zero_copy*/) override {
    if (!usable()) return 0;
    // A reader that keeps up would otherwise keep one call from returning.
    body = body.first(std::min(body.size(), 1 * MiB));
    const auto& [socket, tls] = connection_->socket;
    const ssize_t count = tls ? tls->send(head, body) : send_plain(*socket, head, body);
    connection_->blocked = is_fatal(count);
    return count < 0 ? 0 : static_cast<std::size_t>(count);
  }

  void arm(WaitFor what, Interests& interests) override {
    if (what == WaitFor::room && usable()) {
      interests.push_back({connection_->socket.descriptor, false, true});
    }
  }

 private:
  [[nodiscard]] bool usable() const {
    return connection_->socket.descriptor && !connection_->blocked;
  }

  std::shared_ptr<TcpConnection> connection_;
};

class TcpReader final : public BufferedReader {
 public:
  explicit TcpReader(std::shared_ptr<TcpConnection> connection)
      : connection_(std::move(connection)) {}

  void arm(Interests& interests) override {
    if (usable()) interests.push_back({connection_->socket.descriptor});
  }

 private:
  [[nodiscard]] bool usable() const {
    return connection_->socket.descriptor && !connection_->ended;
  }

  std::size_t pull(MutableBytes into) override {
    if (!usable()) return 0;
    const auto& [socket, tls] = connection_->socket;
    const ssize_t count =
        tls ? tls->receive(into) : ::recv(socket->get(), into.data(), into.size(), 0);
    connection_->ended = count == 0 || is_fatal(count);
    return count < 0 ? 0 : static_cast<std::size_t>(count);
  }

  std::shared_ptr<TcpConnection> connection_;
};

}  // namespace

std::unique_ptr<LinkWriter> tcp_writer(std::shared_ptr<TcpConnection> connection) {
  return std::make_unique<TcpWriter>(std::move(connection));
}

std::unique_ptr<LinkReader> tcp_reader(std::shared_ptr<TcpConnection> connection) {
  return std::make_unique<TcpReader>(std::move(connection));
}

}  // namespace uvcoll::detail
