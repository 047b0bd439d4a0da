#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <uvcoll/comm.hpp>

#include "cli/collective.hpp"

namespace uvcoll::cli {

/// One rank's part in a trial: its data, and the call to make on it again and again.
class Workload {
 public:
  Workload() = default;
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  /// Writes a new input, so that no call finds it cached or passes with an earlier result.
  virtual void prepare() = 0;
  virtual void post() = 0;
  virtual void finish() = 0;
  /// How many elements the last call left wrong, or nothing if it has no result.
  [[nodiscard]] virtual std::optional<std::size_t> count_wrong() const = 0;
};

std::unique_ptr<Workload> make_workload(Comm& comm, const Trial& trial);

}  // namespace uvcoll::cli
