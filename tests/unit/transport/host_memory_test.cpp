#include "transport/shm/host_memory.hpp"

#include "support/catch.hpp"
#include "support/processors.hpp"

using namespace uvcoll::detail;

// Plans depend on them, and a rank under an emulator or another `taskset` would see others.
TEST_CASE("a host's ranks all take the traits that the first to arrive has seen") {
  const bool crowded = GENERATE(false, true);
  const bool long_slices = GENERATE(false, true);
  const SharedDescriptor file = share(HostMemory::create(2));
  const auto traits_of = [&](int rank, bool is_crowded, bool is_on_zen_5) {
    const AsIfOn processor(is_on_zen_5 ? Processor::zen_5_or_later : Processor::other);
    return std::pair(HostMemory(file, {0, 1}, rank, is_crowded).traits(), this_processor);
  };

  const auto [first, seen] = traits_of(1, crowded, long_slices);
  CHECK(first.crowded == crowded);
  CHECK(first.long_slices == (seen == Processor::zen_5_or_later));
  const SharedMemory::Traits second = traits_of(0, !crowded, !long_slices).first;
  CHECK(second.crowded == first.crowded);
  CHECK(second.long_slices == first.long_slices);
}
