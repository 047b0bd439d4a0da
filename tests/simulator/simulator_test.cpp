// UVCOLL_SEEDS=1234 replays one seed, and UVCOLL_SEEDS=0-999999 runs a range.

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "base/environment.hpp"
#include "simulator/simulation.hpp"
#include "support/catch.hpp"

using uvcoll::detail::Failure;
using uvcoll::simulator::Repertoire;
using uvcoll::simulator::Report;

namespace {

Report check_seed(std::uint64_t seed, Repertoire repertoire = Repertoire::all) {
  Report report = uvcoll::simulator::simulate(seed, repertoire);
  if (!report.first_problem.empty()) {
    FAIL_CHECK(fmt::format("replay with UVCOLL_SEEDS={}: {}", seed, report.first_problem));
  }
  return report;
}

}  // namespace

TEST_CASE("every seed ends in exact results or the right error") {
  constexpr int most_complaints = 10;
  const auto chosen = uvcoll::detail::env_var("UVCOLL_SEEDS");
  const std::string range(chosen.value_or("0-4999"));
  const std::uint64_t first = std::stoull(range);
  const std::uint64_t last = std::stoull(range.substr(range.find('-') + 1));

  std::set<std::optional<Failure::Type>> endings;
  int complaints = 0;
  for (std::uint64_t seed = first; seed <= last && complaints != most_complaints; ++seed) {
    // Catch2 shows this if the seed crashes.
    INFO("UVCOLL_SEEDS=" << seed);
    const Report report = check_seed(seed);
    endings.insert(report.failure);
    complaints += report.first_problem.empty() ? 0 : 1;
  }
  REQUIRE(complaints == 0);
  // Success and each of the four errors, or the scenarios have lost their bite.
  if (!chosen) CHECK(endings.size() == 5);
}

TEST_CASE("seeds that once found a hang") {
  // A close that its peers ran a thousand calls past.
  for (const std::uint64_t seed : {44445U, 415436U, 534131U}) {
    CHECK(check_seed(seed, Repertoire::links).failure);
    CHECK(check_seed(seed, Repertoire::boards).failure);
  }
  // Warnings that kept cutting short the search for a deadlock.
  CHECK(check_seed(695420, Repertoire::boards).failure == Failure::Type::deadlock);
}
