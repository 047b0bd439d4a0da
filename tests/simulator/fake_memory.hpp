#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <stdexcept>
#include <vector>

#include "base/cache.hpp"
#include "base/shared_memory.hpp"
#include "simulator/simulation_state.hpp"

namespace uvcoll::simulator {

/// The shared memory of all hosts. An address is a pointer, since all ranks are in one process.
struct FakeHosts {
  struct alignas(128) Line {
    std::array<std::byte, 128> bytes;
  };

  explicit FakeHosts(const Scenario& scenario) {
    for (const int host : scenario.hosts) homes.push_back(reserve(SharedMemory::home_bytes, host));
    withdrawn.resize(homes.size());
  }

  SharedMemory::Address reserve(std::size_t bytes, int host) {
    return add(std::as_bytes(std::span(blocks.emplace_back((bytes / sizeof(Line)) + 1))), host);
  }

  SharedMemory::Address add(Bytes bytes, int host) {
    const auto address = reinterpret_cast<std::uintptr_t>(bytes.data());
    ranges[address] = {const_cast<std::byte*>(bytes.data()), bytes.size(), host};
    return address;
  }

  struct Range {
    std::byte* data;
    std::size_t size;
    int host;
  };

  /// Null unless all of it is in one range.
  [[nodiscard]] std::byte* find(SharedMemory::Address address, std::size_t bytes, int host) const {
    const auto after = ranges.upper_bound(address);
    if (after == ranges.begin()) return nullptr;
    const auto& [begin, range] = *std::prev(after);
    const bool holds = address + bytes <= begin + range.size && range.host == host;
    return holds ? range.data + (address - begin) : nullptr;
  }

  std::deque<std::vector<Line>> blocks;
  std::map<SharedMemory::Address, Range> ranges;
  std::vector<SharedMemory::Address> homes;
  std::vector<bool> withdrawn;
};

/// One rank's view of it, which reports if it is misused.
class FakeMemory final : public SharedMemory {
 public:
  FakeMemory(SimulationState& state, FakeHosts& hosts, int rank)
      : state_(state),
        hosts_(hosts),
        rank_(rank),
        host_(simulator::at(state.scenario.hosts, rank)) {}

  /// As if it had come from `Comm::memory`.
  void share(Bytes buffer) { hosts_.add(buffer, host_); }
  void withdraw() { simulator::at(hosts_.withdrawn, rank_) = true; }

  [[nodiscard]] Traits traits() const override {
    return {1, host_ % 3 == state_.scenario.world % 3,
            this_processor == Processor::zen_5_or_later && host_ % 2 == 0};
  }
  [[nodiscard]] Address home_of(int rank) const override {
    return simulator::at(hosts_.homes, rank);
  }
  Address reserve(std::size_t bytes) override { return hosts_.reserve(bytes, host_); }

  std::byte* at(Address address, std::size_t bytes) override {
    std::byte* const found = hosts_.find(address, bytes, host_);
    if (found == nullptr) {
      state_.report("an address outside the host's shared memory was used");
      throw std::out_of_range("no such address");
    }
    return found;
  }

  [[nodiscard]] std::optional<Address> address_of(Bytes buffer) const override {
    const auto address = reinterpret_cast<std::uintptr_t>(buffer.data());
    if (hosts_.find(address, buffer.size(), host_) == nullptr) return std::nullopt;
    return address;
  }

  [[nodiscard]] bool has_withdrawn(int rank) const override {
    return simulator::at(hosts_.withdrawn, rank);
  }

  void wake(int rank) override { state_.wake(rank, simulator::at(state_.ranks, rank).sleeps); }

 private:
  SimulationState& state_;
  FakeHosts& hosts_;
  int rank_;
  int host_;
};

}  // namespace uvcoll::simulator
