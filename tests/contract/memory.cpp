// `Comm::memory`: buffers that the host's other ranks read where they lie.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <memory_resource>
#include <new>
#include <numeric>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "contract/harness.hpp"
#include "support/catch.hpp"
#include "support/processors.hpp"
#include "support/resources.hpp"

namespace contract {
namespace {

using SharedFloats = std::pmr::vector<float>;

bool lies_in_shared_file(const void* memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const std::size_t begin = std::stoul(line, nullptr, 16);
    const std::size_t end = std::stoul(line.substr(line.find('-') + 1), nullptr, 16);
    if (begin <= address && address < end) return line.find("memfd:uvcoll") != std::string::npos;
  }
  return false;
}

/// The results of every borrowing call, on buffers from `memory` that begin at an odd place.
std::vector<std::string> results_on(Comm& comm, std::pmr::memory_resource* memory,
                                    std::size_t part) {
  const std::size_t count = part * world_of(comm);
  SharedFloats both((2 * count) + 1, memory);
  const std::span in = std::span(both).subspan(1, count);
  const std::span out = std::span(both).last(count);
  const std::size_t own = comm.chunk(count).begin;
  const int root = comm.world() - 1;
  std::minstd_rand random(rank_of(comm) + 1);
  std::vector<std::string> results;
  const auto run = [&](auto call) {
    for (float& value : both) value = 1 / static_cast<float>(1 + (random() % 1000));
    call().get();
    results.push_back(digest(std::as_bytes(std::span(both))));
  };
  for (const std::span<float> into : {out, in}) {
    run([&] { return comm.all_reduce_into(in, into, Op::mean); });
    run([&] { return comm.reduce_into(in, into, root); });
    run([&] { return comm.exclusive_scan_into(in, into); });
    run([&] { return comm.reduce_scatter_into(in, into.subspan(own, part)); });
    run([&] { return comm.scatter_into(in, into.subspan(own, part), root); });
    run([&] { return comm.all_gather_into(in.subspan(own, part), into); });
    run([&] { return comm.gather_into(in.subspan(own, part), into, root); });
  }
  run([&] { return comm.broadcast_into(in, root); });
  run([&] { return comm.all_to_all_into(in, out); });
  return results;
}

TEST_CASE("shared buffers on some ranks or all give the bits of ordinary ones") {
  const auto compare = [](Comm& comm, Probe& probe) {
    std::pmr::memory_resource* const ordinary = std::pmr::new_delete_resource();
    for (const std::size_t part : {1UL, 700UL, 150'001UL / world_of(comm)}) {
      const std::vector<std::string> expected = results_on(comm, ordinary, part);
      for (const bool shares : {true, comm.rank() % 2 == 1}) {
        probe.holds(results_on(comm, shares ? comm.memory() : ordinary, part) == expected);
      }
    }
  };
  check(2, compare);
  for (const int world : {1, 3, 10}) check_once(world, {}, compare);
  for (const detail::Processor processor : processors) {
    const AsIfOn as_if(processor);
    check_once(4, {}, compare);
  }
}

TEST_CASE("a shared buffer may be overwritten as soon as its call is ready") {
  check_once(3, {}, [](Comm& comm, Probe& probe) {
    SharedFloats x(20'000, comm.memory());
    SharedFloats sum(x.size());
    probe.holds(lies_in_shared_file(x.data()));
    bool right = true;
    for (int call = 0; call != 300; ++call) {
      const auto value = static_cast<float>(call);
      std::ranges::fill(x, comm.rank() == call % 3 ? value : -1);
      comm.broadcast_into(x, call % 3).get();
      comm.reduce_into(x, sum, 0).get();
      right &= std::ranges::count(x, value) == std::ssize(x);
      right &= comm.rank() != 0 || std::ranges::count(sum, 3 * value) == std::ssize(x);
    }
    probe.holds(right);
  });
}

TEST_CASE("no rank succeeds on a buffer that its failed owner has overwritten") {
  const auto failures =
      failures_of(2, {.progress = Progress::caller}, [](Comm& comm, Probe& probe) {
        SharedFloats x(5000, 1, comm.memory());
        if (comm.rank() == 0) {
          Future<void> sent = comm.broadcast_into(x, 0);
          comm.abort("enough");
          std::ranges::fill(x, 2);
          probe.signal(1);
          return;
        }
        probe.await(1);
        std::ranges::fill(x, 0);
        if (error_of([&] { comm.broadcast_into(x, 0).get(); }) != "no error" || x.back() == 1) {
          probe.signal(0);
        }
      });
  for (const JobFailure& failure : failures) CHECK(failure.signals == 1);
}

TEST_CASE("shared allocations are aligned and apart, and take few mappings") {
  check_once(2, {}, [](Comm& comm, Probe& probe) {
    struct Block {
      std::span<std::uint8_t> bytes;
      std::size_t alignment;
    };
    std::pmr::memory_resource& memory = *comm.memory();
    const auto churn = [&](std::uint8_t mark) {
      std::minstd_rand random(mark);
      std::vector<Block> blocks(300);
      bool sound = true;
      for (int turn = 0; turn != 1500; ++turn) {
        const std::size_t index = random() % blocks.size();
        const auto fill = static_cast<std::uint8_t>(index + mark);
        auto& [bytes, alignment] = blocks[index];
        if (alignment != 0) {
          sound &= std::ranges::count(bytes, fill) == std::ssize(bytes);
          memory.deallocate(bytes.data(), bytes.size(), alignment);
        }
        const std::size_t size = random() % (std::size_t{2} << (random() % 18));
        alignment = std::size_t{1} << (random() % 17);
        bytes = {static_cast<std::uint8_t*>(memory.allocate(size, alignment)), size};
        sound &= reinterpret_cast<std::uintptr_t>(bytes.data()) % alignment == 0;
        std::ranges::fill(bytes, fill);
      }
      probe.holds(sound && support::count_shared_mappings() < 8);
      for (const auto& [bytes, alignment] : blocks) {
        if (alignment != 0) memory.deallocate(bytes.data(), bytes.size(), alignment);
      }
    };
    const std::jthread other(churn, 1);
    churn(2);
  });
}

TEST_CASE("a request above the machine's memory throws and harms nothing") {
  check(2, [](Comm& comm, Probe& probe) {
    for (const std::size_t bytes : {std::size_t{1} << 45U, SIZE_MAX / 2}) {
      probe.mentions(error_of([&] { return comm.memory()->allocate(bytes); }), "bad_alloc");
    }
    SharedFloats x(10'000'000, 1, comm.memory());
    comm.all_reduce_into(x, x).get();
    probe.holds(x.front() == 2 && x.back() == 2);
  });
}

TEST_CASE("an allocation outlives its job, and then its mapping goes too") {
  check_once(2, {}, [](Comm& comm, Probe& probe) {
    std::pmr::memory_resource* const memory = comm.memory();
    std::optional<SharedFloats> x(std::in_place, 100'000, 1, memory);
    comm.all_reduce_into(*x, *x).get();
    comm.close().get();
    probe.holds(comm.memory() == memory && x->back() == 2);
    probe.equal(support::count_shared_mappings(), 1);
    probe.equal(support::count_descriptors("memfd:"), 0);
    const SharedFloats later(*x, memory);
    probe.holds(!lies_in_shared_file(later.data()));
    x.reset();
    probe.equal(support::count_shared_mappings(), 0);
  });
}

TEST_CASE("a forked child frees nothing of its parent's and allocates ordinary memory") {
  check_once(2, {.progress = Progress::caller}, [](Comm& comm, Probe& probe) {
    // Too large to be kept for reuse, so freeing it would zero it.
    constexpr std::size_t bytes = 80 * MiB;
    auto* const kept = static_cast<int*>(comm.memory()->allocate(bytes));
    *kept = 7;
    const pid_t child = ::fork();
    if (child == 0) {
      const bool sees_parents = *kept == 7;
      comm.memory()->deallocate(kept, bytes);
      const SharedFloats own(100'000, 3, comm.memory());
      ::_exit(sees_parents && !lies_in_shared_file(own.data()) ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    probe.equal(status, 0);
    probe.equal(*kept, 7);
    comm.memory()->deallocate(kept, bytes);
  });
}

}  // namespace
}  // namespace contract
