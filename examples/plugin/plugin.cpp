// A plugin that holds uvcoll, for a host that knows nothing of it: see host.cpp.

#include <exception>
#include <iostream>
#include <uvcoll/uvcoll.hpp>

/// Joins the job, counts its ranks and leaves. Returns 0 if that fails.
extern "C" int count_ranks() noexcept {
  try {
    uvcoll::Comm comm = uvcoll::init();
    const int ranks = comm.all_reduce(1).get();
    comm.close().get();
    return ranks;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 0;
  }
}
