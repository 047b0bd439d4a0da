#include "transport/tcp/tcp_link.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace uvcoll::detail {
namespace {

// A connection that fails just stops. Whether its peer has died, failed or left, the control
// channels know better.

bool is_fatal(ssize_t result) { return result < 0 && errno != EAGAIN && errno != EINTR; }

class TcpWriter final : public LinkWriter {
 public:
  explicit TcpWriter(std::shared_ptr<TcpConnection> connection)
      : connection_(std::move(connection)) {}

  std::size_t write(Bytes head, Bytes body, ZeroCopy /*zero_copy*/) override {
    if (!usable()) return 0;
    // A reader that keeps up would otherwise keep one call from returning.
    const ssize_t count =
        connection_->socket.send(head, body.first(std::min(body.size(), 1 * MiB)));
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
    const ssize_t count = connection_->socket.receive(into);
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
