#pragma once

#include <cstdint>
#include <exception>
#include <vector>

namespace uvcoll::python {

/// The rank that each member of a process group has in the default one.
using GlobalRanks = std::vector<std::int64_t>;

/// The library knows only the group's own numbers. This is its error, with a line that translates
/// them, and a `PeerError`'s rank translated.
std::exception_ptr with_global_ranks(const std::exception_ptr& error, const GlobalRanks& ranks);

}  // namespace uvcoll::python
