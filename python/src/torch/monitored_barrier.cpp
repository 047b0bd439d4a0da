#include "torch/monitored_barrier.hpp"

#include <c10/util/StringUtil.h>

#include <deque>

#include "common/posted_call.hpp"

namespace uvcoll::python {
namespace {

/// An empty message, which has no buffer to keep.
class Signal {
 public:
  Signal(Comm& comm, detail::Kind kind, int peer) {
    call_.post(comm, {.kind = kind, .peer = peer});
  }
  Signal(const Signal&) = delete;
  Signal& operator=(const Signal&) = delete;
  ~Signal() {
    call_.let_go([] { return nullptr; });
  }

  bool arrives(Timeout timeout = std::nullopt) {
    if (!call_.wait(timeout)) return false;
    (void)call_.result();
    return true;
  }

 private:
  PostedCall call_;
};

}  // namespace

void monitored_barrier(Comm& comm, std::chrono::milliseconds timeout, bool names_all) {
  using detail::Kind;
  if (comm.rank() != 0) {
    Signal(comm, Kind::send, 0).arrives();
    Signal(comm, Kind::recv, 0).arrives();
    return;
  }

  const auto began = std::chrono::steady_clock::now();
  comm.set_timeout({});
  std::deque<Signal> reports;
  for (int rank = 1; rank != comm.world(); ++rank) reports.emplace_back(comm, Kind::recv, rank);
  std::vector<int> missing;
  for (int rank = 1; Signal & report : reports) {
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - began;
    if (!report.arrives(timeout - waited) && (names_all || missing.empty()))
      missing.push_back(rank);
    ++rank;
  }
  if (!missing.empty()) {
    // Programs look for these words, which are Gloo's.
    const std::string reason =
        c10::str(names_all ? "Ranks " : "Rank ", c10::Join(", ", missing),
                 " failed to pass monitoredBarrier in ", timeout.count(), " ms");
    comm.abort(reason);
    throw TimeoutError(reason);
  }
  for (int rank = 1; rank != comm.world(); ++rank) Signal(comm, Kind::send, rank).arrives();
}

}  // namespace uvcoll::python
