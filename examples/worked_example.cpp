// Three ranks all-reduce three doubles each on the ring, first in its two phases and then whole.

#include <cstddef>
#include <exception>
#include <iostream>
#include <sstream>
#include <string>
#include <uvcoll/uvcoll.hpp>
#include <vector>

namespace {

std::string show(const std::vector<double>& values) {
  std::ostringstream text;
  for (const double value : values) text << (text.tellp() == 0 ? "[" : ", ") << value;
  return text.str() + "]";
}

std::string run_rank(uvcoll::Comm& comm) {
  const std::vector<std::vector<double>> inputs{{1, 2, 3}, {10, 20, 30}, {100, 200, 300}};
  const std::vector<double>& mine = inputs[static_cast<std::size_t>(comm.rank())];

  std::ostringstream story;
  story << "rank " << comm.rank() << " holds " << show(mine) << '\n';
  const auto tell = [&](const std::string& call, auto post) {
    const auto before = comm.bytes_sent();
    std::vector<double> result = post().get();
    story << "  " << call << show(result) << ", " << comm.bytes_sent() - before << " bytes sent\n";
    return result;
  };
  const auto chunk = tell("reduce_scatter  ", [&] { return comm.reduce_scatter(mine); });
  tell("then all_gather ", [&] { return comm.all_gather(chunk); });
  tell("all_reduce      ", [&] { return comm.all_reduce(mine); });
  return story.str();
}

}  // namespace

int main() try {
  const uvcoll::Options ring_of_pipes{.algorithm = uvcoll::Algorithm::ring,
                                      .transport = uvcoll::Transport::pipe};
  for (const std::string& story : uvcoll::spawn(3, run_rank, ring_of_pipes)) std::cout << story;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
