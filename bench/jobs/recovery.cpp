// One rank of uvcoll's jobs in bench/recovery.

#include "recovery.hpp"

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>
#include <uvcoll/uvcoll.hpp>

#include "run_main.hpp"

namespace {

bool is_restarted() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment.
  const char* const count = std::getenv("UVCOLL_RESTART_COUNT");
  return count != nullptr && std::string_view(count) != "0";
}

void run_job(const std::string& name, std::size_t seconds) {
  uvcoll::Options options = uvcoll::Options::from_env();
  if (name == "regroup_with_no_thread") {
    options.progress = uvcoll::Progress::caller;
  } else if (name != "regroup" && name != "exit") {
    throw std::invalid_argument("unknown job: " + name);
  }
  jobs::end_after(seconds);
  uvcoll::Comm comm = uvcoll::init(options);
  const auto sum_ones = [&comm] { return comm.all_reduce(std::int64_t{1}).get(); };
  if (!comm.is_replacement() && !is_restarted()) {
    try {
      jobs::loop_until_loss(comm.rank(), sum_ones);
    } catch (const uvcoll::PeerError&) {
      if (name == "exit") std::_Exit(1);  // The restart waits for the last rank to go.
      comm = comm.regroup().get();
    }
  }
  jobs::report_recovery(sum_ones);
  comm.close().get();
}

}  // namespace

int main(int argc, char** argv) { return jobs::run_main(argc, argv, run_job); }
