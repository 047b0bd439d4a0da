// What is wrong with a job, and what to change.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "cli/check/survey.hpp"
#include "cli/output.hpp"

namespace uvcoll::cli::check {
namespace {

using Severity = Problem::Severity;

void add_problems_of_host(const Host& host, const Survey& survey, std::vector<Problem>& problems) {
  const auto warn = [&](const std::string& what, std::string advice) {
    problems.push_back(
        {Severity::warning, fmt::format("host {} {}", host.label, what), std::move(advice)});
  };
  const RankFacts facts = facts_of(host, survey);
  const std::size_t ranks = host.ranks.size();
  const std::size_t cores = facts.allowed_cores.count();
  const auto is_on_one_core = [&](int rank) {
    return survey.ranks[static_cast<std::size_t>(rank)].allowed_cores.count() == 1;
  };
  if (ranks > cores) {
    warn(fmt::format("has {} ranks on {} core{}, so they take turns", ranks, cores,
                     cores == 1 ? "" : "s"),
         "start fewer ranks on it, or ask the scheduler for more cores");
  } else if (std::cmp_greater_equal(facts.online_cores, 2 * ranks) &&
             std::ranges::all_of(host.ranks, is_on_one_core)) {
    warn("binds each rank to one core, which it shares with its progress thread",
         "if calls are to overlap with work, use `mpirun --bind-to none` or `srun "
         "--cpus-per-task=2`");
  }
  if (facts.cpu_quota != 0 && facts.cpu_quota < 1) {
    warn(fmt::format("has a quota of {:.3g} cores, so its ranks will be paused", facts.cpu_quota),
         "raise the container's CPU limit to a core for each of its ranks");
  } else if (facts.cpu_quota != 0 && facts.cpu_quota < static_cast<double>(ranks)) {
    warn(fmt::format("has a quota of {:.3g} cores, and {} ranks that may share it", facts.cpu_quota,
                     ranks),
         "if they do, raise the container's CPU limit to a core for each of its ranks");
  }
  // For a call in which every rank talks to every other.
  const std::uint64_t files = (4 * static_cast<std::uint64_t>(survey.world)) + 64;
  if (facts.open_files != 0 && facts.open_files < files) {
    warn(fmt::format("allows a rank {} open files, and an all_to_all may take {}", facts.open_files,
                     files),
         fmt::format("run `ulimit -n {}` before the job", files));
  }
  if (ranks > 1 && !facts.shares_memory) {
    warn("refuses its ranks shared memory, so they will use pipes, which are slower",
         "allow memfd_create in the container's seccomp profile, and raise `ulimit -f` and `ulimit "
         "-v`");
  }
}

void add_problem_of_mtus(const Survey& survey, std::vector<Problem>& problems) {
  std::map<int, std::string> hosts_by_mtu;
  for (const Host& host : survey.hosts) {
    if (const int mtu = facts_of(host, survey).mtu; mtu != 0) hosts_by_mtu.emplace(mtu, host.label);
  }
  if (hosts_by_mtu.size() < 2) return;
  const auto& [least, small_host] = *hosts_by_mtu.begin();
  const auto& [most, large_host] = *hosts_by_mtu.rbegin();
  problems.push_back({Severity::warning,
                      fmt::format("host {} has an MTU of {}, but host {} of {}", small_host, least,
                                  large_host, most),
                      "give every host's interface, and every switch between them, the same MTU"});
}

void add_problem_of_link(const Link& link, const Survey& survey, std::vector<Problem>& problems) {
  const Host& to = survey.hosts[static_cast<std::size_t>(link.to)];
  const std::string name = fmt::format("the link from host {} to host {}{}",
                                       survey.hosts[static_cast<std::size_t>(link.from)].label,
                                       to.label, to.address ? " (" + to.address->text() + ")" : "");
  if (link.state == Link::State::stalled) {
    problems.push_back({Severity::error, name + " connects, but its transfers stall",
                        "look for an MTU on the way that is below the hosts' own, with `ping -M do "
                        "-s SIZE`, and lower theirs to it; or else for heavy loss of packets, or a "
                        "rank that is stopped"});
  } else if (link.state == Link::State::slow) {
    const double best = std::ranges::max(survey.links, {}, &Link::megabits).megabits;
    problems.push_back(
        {Severity::slow,
         fmt::format("{} is slow: {} us and {} Mbit/s, where the best link has {} Mbit/s", name,
                     format_figure(link.latency_us), format_figure(link.megabits),
                     format_figure(best)),
         "the slowest link sets a collective's pace, so leave that host out, look at its cable and "
         "its other traffic, or name a faster interface in UVCOLL_IFACE"});
  }
}

/// Many links that are unwell usually have one cause.
void add_problem_of_common_host(const Survey& survey, std::vector<Problem>& problems) {
  if (survey.links.empty()) return;
  const Link::State worst = std::ranges::max(survey.links, {}, &Link::state).state;
  if (worst == Link::State::ok) return;
  std::map<int, std::size_t> ends;
  std::size_t unwell = 0;
  for (const Link& link : survey.links) {
    if (link.state != worst) continue;
    ++unwell;
    ++ends[link.from];
    ++ends[link.to];
  }
  if (ends.size() < 3) return;
  for (const auto& [host, count] : ends) {
    if (count != unwell) continue;
    problems.push_back({Severity::warning,
                        fmt::format("the {} worst links all begin or end at host {}", unwell,
                                    survey.hosts[static_cast<std::size_t>(host)].label),
                        "look at that host first, or leave it out"});
  }
}

}  // namespace

RankFacts facts_of(const Host& host, const Survey& survey) {
  const auto tighten = [](auto& limit, auto other) {
    if (other != 0 && (limit == 0 || other < limit)) limit = other;
  };
  RankFacts all = survey.ranks[static_cast<std::size_t>(host.ranks[0])];
  for (const int rank : host.ranks) {
    const RankFacts& facts = survey.ranks[static_cast<std::size_t>(rank)];
    all.allowed_cores |= facts.allowed_cores;
    tighten(all.cpu_quota, facts.cpu_quota);
    tighten(all.memory_limit, facts.memory_limit);
    tighten(all.open_files, facts.open_files);
    tighten(all.processes, facts.processes);
  }
  return all;
}

std::vector<Problem> problems_in(const Survey& survey) {
  std::vector<Problem> problems = survey.failures;
  for (const Link& link : survey.links) add_problem_of_link(link, survey, problems);
  add_problem_of_common_host(survey, problems);
  for (const std::string& text : survey.launches.disagreements()) {
    problems.push_back({Severity::warning, text, std::string(detail::advice_on_disagreement)});
  }
  if (!survey.ranks.empty()) {
    for (const Host& host : survey.hosts) add_problems_of_host(host, survey, problems);
    add_problem_of_mtus(survey, problems);
  }
  std::ranges::stable_sort(problems, std::greater(), &Problem::severity);
  return problems;
}

int status_of(const std::vector<Problem>& problems) {
  if (problems.empty() || problems[0].severity == Severity::warning) return 0;
  return problems[0].severity == Severity::slow ? 3 : 1;
}

}  // namespace uvcoll::cli::check
