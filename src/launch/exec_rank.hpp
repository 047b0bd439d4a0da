#pragma once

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

/// Starts `command` as a rank, with no shell, in a process group of its own.
Process exec_rank(const std::vector<std::string>& command, const Ticket& ticket, int world,
                  StandardStreams streams, int restart_count);

}  // namespace uvcoll::detail
