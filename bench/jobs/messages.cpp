// uvcoll's side of message_jobs.hpp.

#include <stdexcept>
#include <string>
#include <uvcoll/comm.hpp>
#include <uvcoll/init.hpp>

#include "message_jobs.hpp"
#include "run_main.hpp"

namespace {

struct Uvcoll {
  [[nodiscard]] int rank() const { return comm.rank(); }
  [[nodiscard]] int world() const { return comm.world(); }
  void barrier() { comm.barrier().get(); }
  void send(std::span<const int> message, int to) { comm.send_from(message, to).get(); }
  void receive(std::span<int> message, int from) { comm.recv_into(message, from).get(); }
  int receive_any(std::span<int> message) { return comm.recv_any_into(message).get().source; }

  jobs::Exchanges ways_to_exchange(jobs::Grid& grid, int left, int right) {
    return {[this, &grid, left, right] {
      auto received = comm.recv_into(uvcoll::strided(grid.from_column(0), grid.width), left);
      comm.send_from(uvcoll::strided(grid.from_column(grid.width - 2), grid.width), right).get();
      received.get();
    }};
  }

  uvcoll::Comm comm = uvcoll::init();
};

void run_message_job(const std::string& name, std::size_t bytes) {
  Uvcoll library;
  if (name == "serve") {
    jobs::report_serving(library, bytes);
  } else if (name == "column") {
    jobs::report_column_exchange(library, bytes);
  } else {
    throw std::invalid_argument("unknown job: " + name);
  }
  library.comm.close().get();
}

}  // namespace

int main(int argc, char** argv) { return jobs::run_main(argc, argv, run_message_job); }
