// One rank of scripts/soak: a seeded mix of calls, several at a time, with every result checked.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <iostream>
#include <iterator>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "process_status.hpp"

namespace {

using uvcoll::Comm;
using Values = std::vector<std::int64_t>;
/// Waits for a call, and says whether its result is right.
using Check = std::function<bool()>;

constexpr std::size_t most_in_flight = 8;
constexpr std::uint64_t samples = 10;
constexpr std::uint64_t kinds = 12;

/// What all ranks agree on about one call.
struct CallSpec {
  std::int64_t salt;
  std::size_t count;
  int root;

  /// The sum of the inputs of ranks `first` up to `last`.
  [[nodiscard]] Values sum(int first, int last) const {
    Values values(count);
    for (std::int64_t rank = first; rank != last; ++rank) {
      for (std::int64_t at = 0; auto& value : values) value += (rank + 1) * (salt + at++);
    }
    return values;
  }

  [[nodiscard]] Values input(int rank) const { return sum(rank, rank + 1); }

  [[nodiscard]] Values joined(int world) const {
    Values values;
    for (int rank = 0; rank != world; ++rank) {
      std::ranges::copy(input(rank), std::back_inserter(values));
    }
    return values;
  }
};

template <class T>
Check expect(uvcoll::Future<T> future, T expected) {
  return [pending = std::make_shared<uvcoll::Future<T>>(std::move(future)),
          expected = std::move(expected)] { return pending->get() == expected; };
}

Check after(uvcoll::Future<void> future, Check check) {
  return [pending = std::make_shared<uvcoll::Future<void>>(std::move(future)),
          check = std::move(check)] {
    pending->get();
    return check();
  };
}

Check in_place(Comm& comm, const CallSpec& spec) {
  auto values = std::make_shared<Values>(spec.input(comm.rank()));
  // One owner for both, so that the future goes before the memory that it borrows.
  auto call = std::make_shared<std::pair<std::shared_ptr<Values>, uvcoll::Future<void>>>(
      values, comm.all_reduce_into(*values, *values));
  return [call, expected = spec.sum(0, comm.world())] {
    call->second.get();
    return *call->first == expected;
  };
}

Check reduce_scatter(Comm& comm, const CallSpec& spec) {
  const auto world = static_cast<std::size_t>(comm.world());
  const CallSpec whole{spec.salt, spec.count * world, spec.root};
  const CallSpec chunk{spec.salt + static_cast<std::int64_t>(spec.count) * comm.rank(), spec.count,
                       0};
  return expect(comm.reduce_scatter(whole.input(comm.rank())), chunk.sum(0, comm.world()));
}

Check all_to_all(Comm& comm, const CallSpec& spec) {
  std::vector<Values> parts;
  std::vector<Values> expected;
  for (int peer = 0; peer != comm.world(); ++peer) {
    parts.push_back(spec.input(comm.rank() * comm.world() + peer));
    expected.push_back(spec.input(peer * comm.world() + comm.rank()));
  }
  return expect(comm.all_to_all(std::move(parts)), std::move(expected));
}

Check pass_along(Comm& comm, const CallSpec& spec) {
  const int left = (comm.rank() + comm.world() - 1) % comm.world();
  Check received = expect(comm.recv<std::int64_t>(left), spec.input(left));
  return after(comm.send(spec.input(comm.rank()), (comm.rank() + 1) % comm.world()),
               std::move(received));
}

Check in_subgroup(Comm& comm, const CallSpec& spec) {
  const bool low = comm.rank() < spec.root;
  Comm group = comm.split(low ? 0 : 1, comm.rank()).get();
  const bool right = group.all_reduce(spec.input(comm.rank())).get() ==
                     (low ? spec.sum(0, spec.root) : spec.sum(spec.root, comm.world()));
  group.close().get();
  return [right] { return right; };
}

Check post_any(Comm& comm, std::mt19937_64& random, std::uint64_t number) {
  const int rank = comm.rank();
  const int world = comm.world();
  // Each kind comes first with a large array, which makes the links that only large ones need.
  const bool opening = number < kinds;
  // Mostly small, so that a million fit in minutes.
  const bool large = opening || random() % 5000 == 0;
  const CallSpec spec{static_cast<std::int64_t>(random() % 1'000'000),
                      large ? 40'000 + random() % 100'000 : random() % 64,
                      static_cast<int>(random() % static_cast<unsigned>(world))};
  const bool is_root = rank == spec.root;
  if (!opening && random() % 500 == 0) return in_subgroup(comm, spec);
  switch (opening ? number : random() % kinds) {
    case 0: return expect(comm.all_reduce(spec.input(rank)), spec.sum(0, world));
    case 1: return in_place(comm, spec);
    case 2: return reduce_scatter(comm, spec);
    case 3: return expect(comm.all_gather(spec.input(rank)), spec.joined(world));
    case 4: return expect(comm.broadcast(spec.input(rank), spec.root), spec.input(spec.root));
    case 5:
      return expect(comm.reduce(spec.input(rank), spec.root),
                    is_root ? spec.sum(0, world) : Values());
    case 6:
      return expect(comm.gather(spec.input(rank), spec.root),
                    is_root ? spec.joined(world) : Values());
    case 7: return expect(comm.scatter(spec.joined(world), spec.root), spec.input(rank));
    case 8: return all_to_all(comm, spec);
    case 9: return expect(comm.exclusive_scan(spec.input(rank)), spec.sum(0, rank));
    case 10: return pass_along(comm, spec);
    default: return after(comm.barrier(), [] { return true; });
  }
}

void print_sample(const Comm& comm, std::uint64_t calls) {
  std::cout << "sample " << comm.rank() << ' ' << calls << ' ' << jobs::heap_bytes() << ' '
            << jobs::status_bytes("VmRSS") << ' ' << jobs::entries_in("/proc/self/fd") << '\n'
            << std::flush;
}

void soak(std::uint64_t seed, std::uint64_t calls) {
  Comm comm = uvcoll::init();
  std::mt19937_64 random(seed);
  print_sample(comm, 0);
  // Groups share links, which stay. So each group comes first too, with a small and a large array.
  for (int root = 0; root != comm.world(); ++root) {
    for (const std::size_t count : {1U, 100'000U}) {
      if (!in_subgroup(comm, {1, count, root})()) throw std::runtime_error("wrong result");
    }
  }
  std::vector<Check> checks;
  for (std::uint64_t done = 0, sample = 1; sample <= samples; ++sample) {
    for (const std::uint64_t goal = calls * sample / samples; done != goal; checks.clear()) {
      const auto batch = std::min<std::uint64_t>(1 + random() % most_in_flight, goal - done);
      while (checks.size() != batch) checks.push_back(post_any(comm, random, done + checks.size()));
      for (const Check& check : checks) {
        if (!check()) throw std::runtime_error("wrong result in call " + std::to_string(done));
        ++done;
      }
    }
    print_sample(comm, done);
  }
  comm.close().get();
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() != 2) throw std::invalid_argument("scripts/soak runs this: SEED CALLS");
    soak(std::stoull(arguments[0]), std::stoull(arguments[1]));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
