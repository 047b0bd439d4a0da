#include "launch/cluster/launchers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <climits>
#include <functional>
#include <uvcoll/errors.hpp>

#include "launch/cluster/bulletin.hpp"
#include "launch/cluster/rendezvous.hpp"
#include "launch/environment.hpp"
#include "launch/ticket.hpp"
#include "transport/tcp_socket.hpp"

namespace uvcoll::detail {

namespace {

using namespace std::chrono_literals;

constexpr std::string_view token_advice =
    "Ranks on several hosts need a secret that they share: run "
    "`export UVCOLL_TOKEN=$(openssl rand -hex 32)` once, and give every rank that value";

int number_in(const char* name, int least = 0, int most = INT_MAX) {
  const std::string_view text = variable(name).value_or("");
  int number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && rest == text.end() && number >= least && number <= most)
    return number;
  if (text.empty()) throw UsageError(fmt::format("init: this job needs {} to be set too", name));
  throw UsageError(fmt::format("init: {} is \"{}\", which is not a number from {} to {}", name,
                               text, least, most));
}

bool says_several(const char* name) { return variable(name).value_or("1") != "1"; }

std::uint16_t rendezvous_port() {
  if (variable("UVCOLL_PORT"))
    return static_cast<std::uint16_t>(number_in("UVCOLL_PORT", 1, UINT16_MAX));
  const int port = number_in("MASTER_PORT", 1, UINT16_MAX);
  // torchrun's agent may have that one, for a protocol of its own.
  if (variable("TORCHELASTIC_USE_AGENT_STORE") != "True") return static_cast<std::uint16_t>(port);
  return static_cast<std::uint16_t>(port == UINT16_MAX ? port - 1 : port + 1);
}

/// The way of torchrun, and of anything that imitates it.
class MasterAddress {
 public:
  MasterAddress(const Attendee& self, std::string name) : self_(self), name_(std::move(name)) {
    venue_.local_name =
        load<JobId>(bytes_of(Secret::hash_of({bytes_of(port_), bytes_of(self.host)})).data());
    venue_.advice = fmt::format(" (rank 0 is at {}, port {})", name_, port_);
    if (token_) venue_.secret = Secret::hash_of({text_bytes(*token_)});
    if (token_ || on_one_host()) return;

    if (variable("LOCAL_WORLD_SIZE")) refuse_without_token();
    // It works if all turn out to be on this host. If not, that should not take minutes to learn.
    venue_.advice += fmt::format(". {}", token_advice);
    if (const IpAddresses addresses = resolve(name_);
        !std::ranges::all_of(addresses, &IpAddress::is_loopback)) {
      self_.patience = std::min<std::chrono::milliseconds>(self_.patience, 10s);
      self_.start_waiting();
    }
  }

  Placement join() {
    if (self_.rank != 0) return attend(self_, venue_, [this] { return directions(); });
    Descriptor local = listen_locally();  // First, since its error can name a duplicate rank.
    return organize(self_, venue_, std::move(local),
                    token_ && !on_one_host() ? listen_remotely() : Descriptor());
  }

 private:
  /// A name that resolves to loopback here proves nothing: a host's own name often does.
  [[nodiscard]] bool on_one_host() const {
    const std::optional<IpAddress> literal = IpAddress::parse(name_);
    return variable("LOCAL_WORLD_SIZE") == std::to_string(self_.world) || name_ == "localhost" ||
           (literal && literal->is_loopback());
  }

  [[noreturn]] void refuse_without_token() const {
    throw UsageError(
        fmt::format("init: rank {} will not listen beyond loopback without UVCOLL_TOKEN. {}",
                    self_.rank, token_advice));
  }

  [[nodiscard]] Directions directions() const {
    if (on_one_host()) return {true, {}, port_};
    IpAddresses addresses = resolve(name_);
    const bool local = std::ranges::any_of(addresses, is_own);
    if (!token_ && !local && !addresses.empty()) refuse_without_token();
    return {local, token_ ? std::move(addresses) : IpAddresses(), port_};
  }

  [[nodiscard]] Descriptor listen_locally() const {
    try {
      return listen_as(venue_.local_name, 0);
    } catch (const Error& error) {
      throw MismatchError(
          fmt::format("init: duplicate rank: another process on this host is already rank 0 "
                      "for port {}; give each job its own MASTER_PORT ({})",
                      port_, error.what()));
    }
  }

  [[nodiscard]] Descriptor listen_remotely() const {
    try {
      return listen_on_network(port_, "");
    } catch (const Error& error) {
      throw Error(fmt::format("init: rank 0 {}; choose another with UVCOLL_PORT", error.what()));
    }
  }

  Attendee self_;
  std::string name_;
  std::uint16_t port_ = rendezvous_port();
  std::optional<std::string_view> token_ = variable("UVCOLL_TOKEN");
  Venue venue_;
};

Placement join_by_master_address(const char* rank, const char* world, const Options& options) {
  const Attendee self(number_in(rank), number_in(world, 1), options);
  if (self.world == 1) return {};
  const auto name = variable("MASTER_ADDR");
  if (!name)
    throw UsageError(fmt::format("init: {} is {}, so MASTER_ADDR and MASTER_PORT must be set too",
                                 world, self.world));
  return MasterAddress(self, std::string(*name)).join();
}

/// Launchers nest, and each inherits the variables of those around it. So the ones that tend to be
/// innermost come first, and Slurm comes last.
std::function<Placement()> recognise(const Options& options) {
  const auto by_ticket = [] { return redeem_ticket(std::string(*variable(ticket_variable))); };
  const auto by_variables = [&] { return join_by_master_address("RANK", "WORLD_SIZE", options); };
  const auto by_pmix = [&] { return join_through(*open_pmix(), options); };
  const auto by_pmi = [&] {
    return join_through(
        *open_pmi(number_in("PMI_FD"), number_in("PMI_RANK"), number_in("PMI_SIZE", 1)), options);
  };
  const auto by_slurm = [&] {
    return join_by_master_address("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", options);
  };

  if (variable(ticket_variable)) return by_ticket;
  if (variable("TORCHELASTIC_RUN_ID")) return by_variables;
  if (variable("OMPI_COMM_WORLD_SIZE") && variable("PMIX_RANK")) return by_pmix;
  if (variable("PMI_FD")) return by_pmi;
  if (variable("PMIX_RANK")) return by_pmix;
  if (says_several("WORLD_SIZE") || variable("RANK").value_or("0") != "0") return by_variables;
  if (says_several("OMPI_COMM_WORLD_SIZE")) {
    throw Error("init: this mpirun offers no PMIx; use Open MPI 4 or later, or MPICH's mpiexec");
  }
  if (says_several("PMI_SIZE") || variable("PMI_PORT")) {
    throw Error(
        "init: this launcher offers PMI, but not on PMI_FD; use mpiexec without -pmi-port, or "
        "`srun --mpi=pmi2`");
  }
  if (!says_several("SLURM_STEP_NUM_TASKS")) return nullptr;
  if (variable("MASTER_ADDR")) return by_slurm;
  throw Error(
      "init: this srun gives its tasks no way to find each other; add --mpi=pmix or --mpi=pmi2");
}

}  // namespace

Placement join_launchers_job(const Options& options) {
  const std::function<Placement()> join = recognise(options);
  if (!join) return {};
  static std::atomic_flag joined;
  if (joined.test_and_set()) throw UsageError("init: this process has already joined its job");
  return join();
}

}  // namespace uvcoll::detail
