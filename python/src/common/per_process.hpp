#pragma once

#include "base/process_hooks.hpp"

namespace uvcoll::python {

/// The process's one `T`. It is never destroyed, since threads may outlive the statics. A forked
/// child makes its own, because the parent's may be locked and has lost its threads.
template <class T>
T& per_process() {
  static constinit T* instance = nullptr;
  static constinit unsigned forks = 0;
  const detail::ForkLock lock;
  if (instance == nullptr || forks != detail::fork_count()) {
    instance = new T;
    forks = detail::fork_count();
  }
  return *instance;
}

}  // namespace uvcoll::python
