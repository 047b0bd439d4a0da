#pragma once

// What /proc tells of other processes. Nothing, for one that has ended or is hidden.

#include <sys/types.h>

#include <optional>
#include <string>

namespace uvcoll::detail {

std::optional<pid_t> parent_process_of(pid_t process);
/// Its first 15 characters.
std::string name_of_process(pid_t process);
/// "NAME=value" and a zero byte for each variable that it was started with.
std::string initial_environment_of(pid_t process);
bool has_handler_for(pid_t process, int signal);

}  // namespace uvcoll::detail
