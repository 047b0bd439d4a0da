// The PMI-1 wire protocol: lines of key=value pairs, on a socket that the launcher leaves open.

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <uvcoll/errors.hpp>

#include "base/interrupt.hpp"
#include "base/process_hooks.hpp"
#include "join/launchers/launcher_store.hpp"
#include "join/launchers/launchers.hpp"
#include "join/launchers/mpi_library.hpp"
#include "join/launchers/pmi_reply.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

/// The socket, which is the process's and so is never closed: its number could go to another file.
class PmiSocket {
 public:
  explicit PmiSocket(int fd) : fd_(fd) {}

  [[nodiscard]] bool send(const std::string& request) const {
    const std::string line = request + '\n';
    return ::send(fd_, line.data(), line.size(), MSG_NOSIGNAL) == std::ssize(line);
  }

  /// The launcher speaks only when asked, so this takes nothing that is meant for MPI.
  [[nodiscard]] std::optional<PmiReply> receive(const KeepsWaiting& keeps_waiting) const {
    std::array<char, 4096> line{};
    std::size_t size = 0;
    while (size != line.size() && keeps_waiting()) {
      pollfd readable{fd_, POLLIN, 0};
      ::poll(&readable, 1, interrupt_period.count());
      check_interrupt();
      const ssize_t count = ::recv(fd_, &line[size], line.size() - size, MSG_DONTWAIT);
      if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
      if (count <= 0) break;
      size += static_cast<std::size_t>(count);
      if (line[size - 1] == '\n') return PmiReply({line.data(), size});
    }
    return std::nullopt;
  }

  /// For all but the fence, which the launcher does not answer by itself.
  std::optional<PmiReply> ask(const std::string& request) const {
    Stopwatch waited;
    return send(request) ? receive([&waited] { return waited.read() < 60s; }) : std::nullopt;
  }

  [[nodiscard]] bool hung_up() const {
    char byte = 0;
    return ::recv(fd_, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
  }

 private:
  int fd_;
};

/// Outlives an `init` that timed out, as the fence itself does.
bool awaits_barrier_out = false;

class Pmi final : public LauncherStore {
 public:
  Pmi(PmiSocket socket, int rank) : socket_(socket), rank_(rank) {}

  void post(const std::string& key, const std::string& value) override {
    require(socket_.ask(fmt::format("cmd=put kvsname={} key={}-{} value={}", store_name(), key,
                                    rank_, value)),
            "put_result");
  }

  bool fence(const KeepsWaiting& keeps_waiting) override {
    if (!awaits_barrier_out && store_name_.empty()) greet();
    awaits_barrier_out = awaits_barrier_out || socket_.send("cmd=barrier_in");
    const std::optional<PmiReply> reply = socket_.receive(keeps_waiting);
    if (!reply && !keeps_waiting()) return false;
    awaits_barrier_out = false;
    require(reply, "barrier_out");
    return true;
  }

  std::optional<std::string> read(int rank, const std::string& key) override {
    const std::optional<PmiReply> reply =
        socket_.ask(fmt::format("cmd=get kvsname={} key={}-{}", store_name(), key, rank));
    if (reply && !reply->succeeded()) return std::nullopt;
    return std::string(require(reply, "get_result")["value"]);
  }

 private:
  void greet() {
    require(socket_.ask("cmd=init pmi_version=1 pmi_subversion=1"), "response_to_init");
    store_name();
  }

  const std::string& store_name() {
    if (store_name_.empty()) {
      store_name_ = require(socket_.ask("cmd=get_my_kvsname"), "my_kvsname")["kvsname"];
    }
    return store_name_;
  }

  static PmiReply require(const std::optional<PmiReply>& reply, std::string_view command) {
    if (reply && reply->succeeded() && (*reply)["cmd"] == command) return *reply;
    throw Error(
        fmt::format("the launcher did not give PMI's {} on PMI_FD; a wrapper must pass that "
                    "descriptor on, and only one process of each rank may use it",
                    command));
  }

  PmiSocket socket_;
  int rank_;
  std::string store_name_;
};

}  // namespace

bool has_pmi_socket() {
  struct stat file{};
  const int fd = launcher_number("PMI_FD").value_or(-1);
  return ::fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode);
}

RankSetup join_by_pmi(const Launch& /*launch*/, const Options& options) {
  const int rank = launcher_integer("PMI_RANK");
  JoiningRank self(rank, launcher_integer("PMI_SIZE", 1), options);
  if (self.world == 1) return {};
  const PmiSocket socket(launcher_integer("PMI_FD"));
  const MpiStage stage = mpi_stage();
  if (stage == MpiStage::finalized || socket.hung_up()) {
    throw Error(
        "this launcher serves each rank once, and an earlier init or MPI_Finalize has ended that; "
        "make further jobs with uvcoll::connect");
  }
  Pmi pmi(socket, rank);
  // After an error it is left unfinalized, so that the launcher ends the other ranks.
  RankSetup setup = join_through(pmi, self);

  const auto finalize = [socket] {
    if (mpi_stage() <= MpiStage::loaded) socket.ask("cmd=finalize");  // Otherwise MPI does.
  };
  stage == MpiStage::loaded ? at_process_exit(finalize) : finalize();
  return setup;
}

}  // namespace uvcoll::detail
