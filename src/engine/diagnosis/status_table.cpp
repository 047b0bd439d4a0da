#include "engine/diagnosis/status_table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <map>

#include "base/text.hpp"

namespace uvcoll::detail {
namespace {

/// Beyond this, ranks that have the same to say share a line, and the commonest lines are cut.
constexpr std::size_t most_lines = 32;

std::string line_of(const std::optional<Status>& status, bool with_waits) {
  if (!status) return "does not answer";
  if (!with_waits || status->waits_for.empty()) return status->doing;
  return fmt::format("{}; waits for {}", status->doing, list_ranks(status->waits_for));
}

std::string condensed_table(const Answers& answers) {
  std::map<std::string, std::vector<int>> ranks_by_line;
  for (std::size_t rank = 0; rank != answers.size(); ++rank) {
    ranks_by_line[line_of(answers[rank], false)].push_back(static_cast<int>(rank));
  }
  std::vector<std::pair<std::string, std::vector<int>>> lines(ranks_by_line.begin(),
                                                              ranks_by_line.end());
  // The odd ones out are the suspects.
  std::ranges::sort(lines, {},
                    [](const auto& line) { return std::pair(line.second.size(), line.second[0]); });
  std::string table;
  for (const auto& [text, ranks] : std::span(lines).first(std::min(lines.size(), most_lines))) {
    table += fmt::format("\n  {}: {}", list_ranks(ranks), text);
  }
  if (lines.size() > most_lines) table += fmt::format("\n  and {} more", lines.size() - most_lines);
  return table;
}

bool sends(const Answers& answers, int from, int to) {
  const auto& status = answers[static_cast<std::size_t>(from)];
  return status && std::ranges::find(status->sends_to, to) != status->sends_to.end();
}

/// Whether `rank` is in a collective that the one rank it waits for has finished, and so has sent.
bool is_behind(const Answers& answers, int rank, int awaited) {
  const auto& own = answers[static_cast<std::size_t>(rank)];
  const auto& other = answers[static_cast<std::size_t>(awaited)];
  return own && other && own->stalled && own->waits_for.size() == 1 &&
         own->group.finished < std::min(own->group.started, other->group.finished);
}

/// Whether the network will end this wait, or help to, with no more work by either rank.
bool waits_for_network(const Answers& answers, int rank, int awaited) {
  return sends(answers, awaited, rank) || sends(answers, rank, awaited) ||
         is_behind(answers, rank, awaited);
}

std::string line_on_network(const Answers& answers) {
  std::vector<int> ranks;
  for (int rank = 0; rank != std::ssize(answers); ++rank) {
    const auto& status = answers[static_cast<std::size_t>(rank)];
    const auto delayed = [&](int awaited) { return waits_for_network(answers, rank, awaited); };
    if (status && std::ranges::any_of(status->waits_for, delayed)) ranks.push_back(rank);
  }
  if (ranks.empty()) return "";
  return fmt::format(
      "\n  data is on its way for {}: the network is slow or loses packets, or a "
      "connection is still being made",
      list_ranks(ranks));
}

}  // namespace

std::string status_table(const Answers& answers) {
  std::string table;
  if (answers.size() > most_lines) {
    table = condensed_table(answers);
  } else {
    for (std::size_t rank = 0; rank != answers.size(); ++rank) {
      table += fmt::format("\n  rank {}: {}", rank, line_of(answers[rank], true));
    }
  }
  const std::vector<int> cycle = find_cycle(static_cast<int>(answers.size()), [&](int rank) {
    const auto& status = answers[static_cast<std::size_t>(rank)];
    std::vector<int> awaited = status && status->stalled ? status->waits_for : std::vector<int>();
    std::erase_if(awaited, std::bind_front(waits_for_network, std::cref(answers), rank));
    return awaited;
  });
  table += line_on_network(answers);
  if (!cycle.empty()) table += "\n  a cycle of waits: " + describe_cycle(cycle);
  return table;
}

std::vector<int> find_cycle(int world, const std::function<std::vector<int>(int)>& successors) {
  enum class Mark : std::uint8_t { unseen, on_path, cleared };
  std::vector<Mark> marks(static_cast<std::size_t>(world), Mark::unseen);
  const auto mark = [&](int rank) -> Mark& { return marks[static_cast<std::size_t>(rank)]; };
  std::vector<int> path;
  for (int start = 0; start != world; ++start) {
    if (mark(start) == Mark::unseen) path.push_back(start);
    while (!path.empty()) {
      mark(path.back()) = Mark::on_path;
      const std::vector<int> all = successors(path.back());
      const auto next = std::ranges::find_if(all, [&](int r) { return mark(r) != Mark::cleared; });
      if (next == all.end()) {
        mark(path.back()) = Mark::cleared;
        path.pop_back();
      } else if (mark(*next) == Mark::on_path) {
        return {std::ranges::find(path, *next), path.end()};
      } else {
        path.push_back(*next);
      }
    }
  }
  return {};
}

std::string describe_cycle(std::span<const int> cycle) {
  return fmt::format("rank {} -> rank {}", fmt::join(cycle, " -> rank "), cycle.front());
}

}  // namespace uvcoll::detail
