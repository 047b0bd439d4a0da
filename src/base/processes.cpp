#include "base/processes.hpp"

#include <fmt/format.h>

#include <cstdint>

#include "base/fields.hpp"
#include "base/read_file.hpp"

namespace uvcoll::detail {
namespace {

template <class Number>
std::optional<Number> status_field(pid_t process, std::string_view name, int base) {
  const std::string status = read_file(fmt::format("/proc/{}/status", process));
  for (const std::string_view line : fields_of(status, "\n")) {
    if (line.starts_with(name)) return number_in<Number>(trimmed(line.substr(name.size())), base);
  }
  return std::nullopt;
}

}  // namespace

std::optional<pid_t> parent_process_of(pid_t process) {
  return status_field<pid_t>(process, "PPid:", 10);
}

std::string name_of_process(pid_t process) {
  return std::string(trimmed(read_file(fmt::format("/proc/{}/comm", process))));
}

std::string initial_environment_of(pid_t process) {
  return read_file(fmt::format("/proc/{}/environ", process));
}

bool has_handler_for(pid_t process, int signal) {
  const std::uint64_t caught = status_field<std::uint64_t>(process, "SigCgt:", 16).value_or(0);
  return ((caught >> static_cast<unsigned>(signal - 1)) & 1U) != 0;
}

}  // namespace uvcoll::detail
