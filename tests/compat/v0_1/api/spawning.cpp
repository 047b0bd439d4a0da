// What `spawn` takes and returns, and `init` with no launcher.

#include <concepts>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include "check.hpp"

namespace compat {

/// `fn` must give this on ranks 0 and 1.
template <class R, class F>
bool returns(F fn, const R& first, const R& second) {
  static_assert(std::same_as<decltype(spawn(2, fn)), std::vector<R>>);
  return spawn(2, fn) == std::vector<R>{first, second};
}

int rank_of(const Comm& comm) { return comm.rank(); }

CASE(plain_results) {
  CHECK(returns(rank_of, 0, 1));
  CHECK(returns([](auto& comm) { return comm.rank() == 1; }, false, true));
  CHECK(returns([](Comm& comm) { return Point{comm.rank(), 5}; }, Point{0, 5}, Point{1, 5}));
  CHECK(spawn(1, [kept = std::make_unique<int>(4)](Comm&) mutable { return ++*kept; }) == Ints{5});
}

CASE(compound_results) {
  using namespace std::string_literals;
  CHECK(returns([](Comm& comm) { return comm.rank() == 0 ? "a\0b"s : ""s; }, "a\0b"s, ""s));
  CHECK(returns([](Comm& comm) { return Ints(100'000, comm.rank()); }, Ints(100'000, 0),
                Ints(100'000, 1)));

  using Nested = std::tuple<std::pair<int, std::string>, std::vector<bool>, std::vector<Ints>>;
  const auto nested = [](int r) { return Nested{{r, "x"}, {true, r == 1}, {{}, {r, 2}}}; };
  CHECK(returns([&](Comm& comm) { return nested(comm.rank()); }, nested(0), nested(1)));

  const std::vector<Array> arrays =
      spawn(2, [](Comm& comm) { return Array(Ints{comm.rank(), 8}, {2, 1}); });
  CHECK(arrays.size() == 2 && arrays[1].shape() == Sizes{2, 1} && arrays[1].values<int>()[0] == 1);
}

Task<int> sum_plus_rank(Comm& comm) { co_return co_await comm.all_reduce(5) + comm.rank(); }

CASE(awaited_results) {
  CHECK(returns([](Comm& comm) { return comm.all_reduce(2); }, 4, 4));
  CHECK(returns(sum_plus_rank, 10, 11));
}

CASE(no_results) {
  const Gate gate;
  const auto plain = [&](Comm&) { gate.open(); };
  const auto future = [&](Comm& comm) { return comm.barrier().then([&] { gate.open(); }); };
  const auto task = [&](Comm& comm) -> Task<> {
    co_await comm.barrier();
    gate.open();
  };
  static_assert(std::is_void_v<decltype(spawn(1, plain))>);
  static_assert(std::is_void_v<decltype(spawn(1, future))>);
  static_assert(std::is_void_v<decltype(spawn(1, task))>);
  spawn(2, plain);
  spawn(2, future);
  spawn(2, task);
  for (int opened = 0; opened != 6; ++opened) gate.pass();
}

CASE(a_world_of_one) {
  static_assert(std::same_as<decltype(uvcoll::init()), Comm>);
  Comm comm = uvcoll::init();
  CHECK(comm.rank() == 0 && comm.world() == 1);
  CHECK(comm.all_reduce(Ints{1, 2}).get() == Ints{1, 2});
  comm.close().get();
}

}  // namespace compat
