#pragma once

#include <chrono>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <vector>

namespace uvcoll::python {

/// An `Exchange` through the store of a process group.
///
/// The store may hold the keys of earlier groups of the same name, some of which ended halfway, as
/// after a restart under torchrun. So rank 0 draws a prefix, and each other rank asks for it under
/// a key that it has drawn itself.
class StoreExchange {
 public:
  StoreExchange(c10d::Store& store, int rank, int world, std::chrono::milliseconds timeout);

  std::vector<std::string> operator()(const std::string& mine);

 private:
  [[nodiscard]] std::string key_of(int rank) const;
  [[nodiscard]] bool is_overdue() const;
  void ask_for_prefix();
  void answer(int rank);
  /// Calls `find_missing` until it returns no rank.
  template <class FindMissing>
  void poll(FindMissing find_missing) const;

  c10d::Store& store_;
  int rank_;
  int world_;
  std::chrono::milliseconds timeout_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::string prefix_;
  int round_ = 0;
  std::vector<std::string> answered_;  // On rank 0: the last question of each rank.
};

}  // namespace uvcoll::python
