#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <uvcoll/errors.hpp>
#include <vector>

#include "join/launchers/launch_handoff.hpp"
#include "launch/process.hpp"

namespace uvcoll::detail {

/// The program could not be run at all, so starting it again would not help.
class CannotExecute : public Error {
 public:
  CannotExecute(const std::string& program, int error_number);

  /// 127 if it does not exist and otherwise 126, as from a shell.
  [[nodiscard]] int status() const noexcept { return status_; }

 private:
  int status_;
};

struct StandardStreams {
  int input;
  int output;
  int error;
};

/// What all ranks of one attempt are told.
struct Attempt {
  int world;
  int restart_count;
  std::optional<std::uint16_t> master_port;  // A free one, for PyTorch's `env://`.
  bool survives;
};

/// Starts `command` as a rank, with no shell, in a process group of its own.
Process exec_rank(const std::vector<std::string>& command, const Ticket& ticket,
                  const Attempt& attempt, StandardStreams streams);

}  // namespace uvcoll::detail
