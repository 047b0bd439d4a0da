// The PMI-1 wire protocol: lines of key=value pairs, on a socket that the launcher leaves open.

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <exception>
#include <map>
#include <sstream>
#include <uvcoll/errors.hpp>

#include "join/launchers/address_exchange.hpp"
#include "join/launchers/launchers.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t longest_reply = 4096;
/// For all but the fence, the launcher answers by itself.
constexpr auto time_to_answer = 60s;

class Pmi final : public AddressExchange {
 public:
  Pmi(int fd, int rank) : fd_(fd), rank_(rank) {
    require(ask("cmd=init pmi_version=1 pmi_subversion=1"), "init");
    store_ = require(ask("cmd=get_my_kvsname"), "get_my_kvsname")["kvsname"];
  }

  /// Left unfinalized after an error, so that the launcher ends the other ranks.
  ~Pmi() override {
    if (std::uncaught_exceptions() != exceptions_) return;
    const Descriptor closed(fd_);
    ask("cmd=finalize");
  }

  [[nodiscard]] bool readable_after_timeout() const override { return false; }

  void post(const std::string& key, const std::string& value) override {
    require(ask(fmt::format("cmd=put kvsname={} key={}-{} value={}", store_, key, rank_, value)),
            "put");
  }

  bool fence(Clock::time_point deadline) override {
    const std::optional<Reply> reply = ask("cmd=barrier_in", deadline);
    if (!reply && Clock::now() >= deadline) return false;
    require(reply, "barrier_in");
    return true;
  }

  std::optional<std::string> read(int rank, const std::string& key) override {
    std::optional<Reply> reply =
        ask(fmt::format("cmd=get kvsname={} key={}-{}", store_, key, rank));
    return succeeded(reply) ? std::optional((*reply)["value"]) : std::nullopt;
  }

 private:
  using Reply = std::map<std::string, std::string>;

  static bool succeeded(const std::optional<Reply>& reply) {
    return reply && (!reply->contains("rc") || reply->at("rc") == "0");
  }

  static Reply require(const std::optional<Reply>& reply, std::string_view command) {
    if (succeeded(reply)) return *reply;
    throw Error(
        fmt::format("init: the launcher did not answer PMI's {} on PMI_FD; a wrapper must "
                    "pass that descriptor on, and only one process of each rank may use it",
                    command));
  }

  std::optional<Reply> ask(std::string request,
                           Clock::time_point deadline = Clock::now() + time_to_answer) const {
    request += '\n';
    if (::send(fd_, request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request)) return {};
    std::string line;
    while (!line.ends_with('\n')) {
      if (line.size() > longest_reply || !read_byte(line, deadline)) return {};
    }
    Reply reply;
    std::istringstream pairs(line);
    for (std::string pair; pairs >> pair;) {
      const std::size_t equals = pair.find('=');
      reply[pair.substr(0, equals)] = pair.substr(equals + 1);
    }
    return reply;
  }

  bool read_byte(std::string& line, Clock::time_point deadline) const {
    while (Clock::now() < deadline) {
      char byte = 0;
      const ssize_t count = ::recv(fd_, &byte, 1, MSG_DONTWAIT);
      if (count == 1) line += byte;
      if (count >= 0 || (errno != EAGAIN && errno != EINTR)) return count == 1;
      pollfd readable{fd_, POLLIN, 0};
      ::poll(&readable, 1, 100);
    }
    return false;
  }

  int fd_;
  int rank_;
  int exceptions_ = std::uncaught_exceptions();
  std::string store_;
};

}  // namespace

RankSetup join_by_pmi(const Options& options) {
  const int rank = launcher_integer("PMI_RANK");
  const int world = launcher_integer("PMI_SIZE", 1);
  Pmi pmi(launcher_integer("PMI_FD"), rank);
  return join_through(pmi, rank, world, options);
}

}  // namespace uvcoll::detail
