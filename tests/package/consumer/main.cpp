#include <iostream>
#include <stdexcept>
#include <uvcoll/uvcoll.hpp>

#if defined(UV_VERSION_MAJOR) || defined(SPDLOG_VERSION)
#error "uvcoll's headers must not include libuv or spdlog"
#endif

int main() {
  const auto sum = [](uvcoll::Comm& comm) { return comm.all_reduce(comm.rank() + 1).get(); };
  for (const int total : uvcoll::spawn(3, sum)) std::cout << total << '\n';
  try {
    uvcoll::spawn(1, [](uvcoll::Comm&) { throw std::runtime_error("on purpose"); });
  } catch (const uvcoll::RankError& error) {
    std::cout << error.what() << '\n';
  }
}
