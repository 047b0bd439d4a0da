// `uvcoll check`: joins the launcher's job as any program would, and reports on it.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <thread>

#include "base/environment.hpp"
#include "base/process_hooks.hpp"
#include "cli/check/survey.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "join/probes.hpp"
#include "join/start_job.hpp"

namespace uvcoll::cli {
namespace {

using namespace std::chrono_literals;
using check::Link;
using check::Problem;
using check::Survey;

struct CheckArguments {
  std::optional<std::chrono::milliseconds> timeout;
  bool json = false;
};

Options options_for(const CheckArguments& given) {
  Options options = Options::from_env();
  if (given.timeout || !detail::env_var("UVCOLL_JOIN_TIMEOUT")) {
    options.join_timeout = given.timeout.value_or(1min);
  }
  options.op_timeout = options.join_timeout;  // Under `uvcoll run` the first call is the wait.
  options.stall_warning = {};
  return options;
}

void note_blocked_links(const detail::UnreachableError& error, Survey& survey) {
  const auto& [directory, findings] = error.details();
  survey.world = static_cast<int>(directory.size());
  survey.hosts = check::hosts_in(directory, survey.world);
  std::vector<int> host_of(directory.size());
  for (int index = 0; const check::Host& host : survey.hosts) {
    for (const int rank : host.ranks) host_of[static_cast<std::size_t>(rank)] = index;
    ++index;
  }
  std::set<std::pair<int, int>> seen;
  for (std::size_t rank = 0; rank != findings.size(); ++rank) {
    for (const int other : findings[rank].blocked) {
      const auto to = static_cast<std::size_t>(other);
      if (!seen.emplace(host_of[rank], host_of[to]).second) continue;
      survey.links.push_back({host_of[rank], host_of[to], Link::State::blocked});
      // A rank reports in full only on the first that it cannot reach.
      const std::string tried = other == findings[rank].blocked[0]
                                    ? findings[rank].report
                                    : fmt::format("port {}", directory[to].port);
      survey.failures.push_back(
          {Problem::Severity::error,
           fmt::format("host {} cannot reach rank {} on host {} ({})", directory[rank].host_name,
                       other, directory[to].host_name, tried),
           detail::advice_on_reaching(directory[to], survey.options.port_range)});
    }
  }
}

std::string advice_on(const Error& error, bool has_joined) {
  if (dynamic_cast<const MismatchError*>(&error) != nullptr) {
    return "give each process a rank of its own, and all the same release, world, UVCOLL_ENCRYPT, "
           "UVCOLL_MODE, UVCOLL_ALGORITHM, UVCOLL_TRANSPORT and UVCOLL_ORDER";
  }
  if (dynamic_cast<const TimeoutError*>(&error) == nullptr) {
    return "mend what that message names, on every host, and check again";
  }
  return has_joined ? "see that every rank runs `uvcoll check` and is not stopped, and that no MTU "
                      "on the way is below the hosts' own"
                    : "start every rank, with the same settings, and let MASTER_PORT through any "
                      "firewall if they meet there; if some are slow to start, raise --timeout";
}

class Check {
 public:
  explicit Check(const CheckArguments& given) : given_(given) {}

  int run() {
    try {
      examine();
    } catch (const Error& error) {
      return fail(error);
    }
    try {
      if (comm_->rank() == 0) print_report();
      // So that no launcher ends rank 0 before it has spoken, on seeing another's status.
      comm_->barrier().get();
      if (status_ != 1) comm_->close().get();
    } catch (const PeerError&) {  // NOLINT(bugprone-empty-catch): some have left already.
    }
    detail::leak(std::move(comm_));  // A close would wait for a stalled transfer.
    return status_;
  }

 private:
  void examine() {
    survey_.launches = detail::Launches::recognise();
    if (survey_.launches.chosen) survey_.world = survey_.launches.chosen->world.value_or(0);
    survey_.options = options_for(given_);
    bool shares_memory = false;
    comm_ = detail::start_job("init", survey_.options, [&] {
      try {
        detail::RankSetup setup = detail::join_launchers_job(survey_.options);
        survey_.world = setup.world;
        survey_.hosts = check::hosts_in(setup.directory, setup.world);
        shares_memory = setup.host_memory != nullptr;
        return setup;
      } catch (const detail::UnreachableError& error) {
        note_blocked_links(error, survey_);
        throw;
      }
    });
    check::gather_facts(*comm_, shares_memory, survey_);
    check::time_links(*comm_, survey_);
    status_ = comm_->broadcast(check::status_of(check::problems_in(survey_)), 0).get();
  }

  /// Ranks that were started by hand each have an output of their own, and may not have met.
  int fail(const Error& error) {
    // A transfer that has stalled may go on to break its connection.
    const auto is_cause = [](const Link& link) { return link.state >= Link::State::stalled; };
    if (std::ranges::none_of(survey_.links, is_cause)) {
      survey_.failures.push_back(
          {Problem::Severity::error, error.what(), advice_on(error, comm_.has_value())});
    }
    const std::optional<detail::Launch>& launch = survey_.launches.chosen;
    if (!launch || launch->rank.value_or(0) == 0 || launch->launcher->is_by_hand()) {
      print_report();
    } else {
      std::this_thread::sleep_for(1s);  // A launcher may end rank 0 as soon as this one fails.
      print_error(fmt::format("check, on rank {}: {}", *launch->rank, error.what()));
    }
    return 1;
  }

  void print_report() const {
    print(given_.json ? check::report_as_json(survey_) : check::report_as_text(survey_));
  }

  const CheckArguments& given_;
  Survey survey_;
  std::optional<Comm> comm_;
  int status_ = 0;
};

}  // namespace

Command check_command() {
  auto given = std::make_shared<CheckArguments>();
  std::vector<Flag> flags{
      {"--timeout", "TIME", "How long to wait for the other ranks (UVCOLL_JOIN_TIMEOUT, or 1m)",
       [given](auto flag, auto text) { given->timeout = detail::parse_duration(flag, text); }},
      {"--format", "NAME", "table (the default) or json",
       [given](auto flag, auto text) {
         constexpr std::array<std::string_view, 2> names{"table", "json"};
         given->json = detail::parse_choice(flag, text, names) == 1;
       }},
      switch_flag("--json", "The same as --format json", given->json, true)};
  return {"check", "Say whether a job will work here: start it as you would the job's program",
          std::move(flags), [given] { return Check(*given).run(); }};
}

}  // namespace uvcoll::cli
