#pragma once

#include <functional>
#include <uvcoll/spawn.hpp>
#include <vector>

namespace uvcoll::detail {

/// `spawn` for an interpreter, which has work to do once the parent has forked every rank. `body`
/// may throw a `Thrown`, to describe an exception of the interpreter's.
std::vector<Encoded> fork_and_supervise(int world, const std::function<Encoded(Comm&)>& body,
                                        const Options& options,
                                        const std::function<void()>& after_forks);

}  // namespace uvcoll::detail
