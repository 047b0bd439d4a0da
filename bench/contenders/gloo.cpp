// Gloo's calls over TCP. Gloo has no launcher, so this forks the ranks.

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/allreduce_halving_doubling.h>
#include <gloo/allreduce_ring.h>
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/alltoall.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/math.h>
#include <gloo/reduce.h>
#include <gloo/reduce_scatter.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/scatter.h>
#include <gloo/transport/tcp/device.h>
#include <sched.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fork_ranks.hpp"
#include "harness.hpp"

namespace {

using namespace harness;
using Context = std::shared_ptr<gloo::Context>;

/// A polling pair's writes block, so it is safe only while they fit the socket's buffer.
constexpr std::size_t most_polled_bytes = std::size_t{1} << 20U;

void add(void* out, const void* a, const void* b, std::size_t count) {
  gloo::sum<float>(out, a, b, count);
}

class Contender {
 public:
  Contender(const Round& round, int rank)
      : oversubscribed_(round.oversubscribed),
        device_(tcp_device()),
        factory_(connect(round, rank)),
        context_(factory_.makeContext(device_)) {}

  std::vector<TimedCall> calls_for(const Workload& work) {
    switch (work.collective) {
      case Collective::all_reduce:
        return {all_reduce("allreduce ring", work, gloo::AllreduceOptions::Algorithm::RING),
                all_reduce("allreduce bcube", work, gloo::AllreduceOptions::Algorithm::BCUBE),
                all_reduce_class<gloo::AllreduceRing<float>>("AllreduceRing", work),
                all_reduce_class<gloo::AllreduceRingChunked<float>>("AllreduceRingChunked", work),
                all_reduce_class<gloo::AllreduceHalvingDoubling<float>>("AllreduceHalvingDoubling",
                                                                        work)};
      case Collective::all_reduce_custom:
        return {all_reduce("allreduce ring", work, gloo::AllreduceOptions::Algorithm::RING),
                all_reduce("allreduce bcube", work, gloo::AllreduceOptions::Algorithm::BCUBE)};
      case Collective::reduce_scatter: return {reduce_scatter(work)};
      case Collective::all_gather:
        return {call("allgather", gloo::allgather, with_buffers<gloo::AllgatherOptions>(work))};
      case Collective::broadcast: return {broadcast(work)};
      case Collective::barrier:
        return {call("barrier", gloo::barrier, std::make_shared<gloo::BarrierOptions>(context_))};
      case Collective::reduce: return {reduce(work)};
      case Collective::gather: return {gather(work)};
      case Collective::scatter: return {scatter(work)};
      case Collective::all_to_all:
        return {call("alltoall", gloo::alltoall, with_buffers<gloo::AlltoallOptions>(work))};
      case Collective::sendrecv: return {sendrecv(work)};
      default: return {};
    }
  }

 private:
  /// Gloo's I/O thread spins on a lock that the caller holds, so if its wake-up preempts the caller
  /// a whole time slice is lost. It inherits `SCHED_BATCH`, whose wake-ups preempt nobody.
  static std::shared_ptr<gloo::transport::Device> tcp_device() {
    gloo::transport::tcp::attr address;
    if (on_several_hosts()) {
      address.iface = "eth0";
      address.ai_family = AF_INET;
    } else {
      address.hostname = "127.0.0.1";
    }
    const sched_param no_priority{};
    sched_setscheduler(0, SCHED_BATCH, &no_priority);
    auto device = gloo::transport::tcp::CreateDevice(address);
    sched_setscheduler(0, SCHED_OTHER, &no_priority);
    return device;
  }

  Context connect(const Round& round, int rank) {
    gloo::rendezvous::FileStore store(round.directory);
    auto context = std::make_shared<gloo::rendezvous::Context>(rank, round.world);
    context->connectFullMesh(store, device_);
    return context;
  }

  /// Connections for one of the algorithm classes, which can read them on the calling thread. That
  /// is Gloo's fastest way for small arrays.
  Context class_context(const Workload& work) {
    Context context = factory_.makeContext(device_);
    for (int peer = 0; peer != work.world && work.in_bytes.size() <= most_polled_bytes; ++peer) {
      if (peer != work.rank) context->getPair(peer)->setSync(true, !oversubscribed_);
    }
    return context;
  }

  template <class Function, class Options>
  static TimedCall call(std::string name, Function* function,
                        const std::shared_ptr<Options>& options) {
    return {std::move(name), [function, options] { function(*options); }};
  }

  template <class Options>
  std::shared_ptr<Options> with_buffers(const Workload& work) {
    auto options = std::make_shared<Options>(context_);
    if (work.in().data() != work.out().data())
      options->setInput(work.in().data(), work.in().size());
    if (!work.out().empty()) options->setOutput(work.out().data(), work.out().size());
    return options;
  }

  TimedCall all_reduce(std::string name, const Workload& work,
                       gloo::AllreduceOptions::Algorithm algorithm) {
    auto options = with_buffers<gloo::AllreduceOptions>(work);
    options->setAlgorithm(algorithm);
    options->setReduceFunction(add);
    return call(std::move(name), gloo::allreduce, options);
  }

  /// The classes work in place, so they start with a copy.
  template <class Algorithm>
  TimedCall all_reduce_class(std::string name, const Workload& work) {
    auto algorithm = std::make_shared<Algorithm>(
        class_context(work), std::vector{work.out().data()}, static_cast<int>(work.count));
    return {std::move(name), [&work, algorithm] {
              std::ranges::copy(work.in(), work.out().begin());
              algorithm->run();
            }};
  }

  /// It overwrites its input, and leaves the result at the front.
  TimedCall reduce_scatter(const Workload& work) {
    const std::vector<int> counts(static_cast<std::size_t>(work.world),
                                  static_cast<int>(work.count));
    auto algorithm = std::make_shared<gloo::ReduceScatterHalvingDoubling<float>>(
        class_context(work), std::vector{work.in().data()}, static_cast<int>(work.in().size()),
        counts);
    return {"ReduceScatterHalvingDoubling",
            [&work, algorithm] {
              algorithm->run();
              std::ranges::copy(work.in().first(work.count), work.out().begin());
            },
            nullptr, nullptr, /*keeps_input=*/false};
  }

  TimedCall broadcast(const Workload& work) {
    auto options = with_buffers<gloo::BroadcastOptions>(work);
    options->setRoot(work.root);
    return call("broadcast", gloo::broadcast, options);
  }

  /// Every rank needs an output, as scratch.
  TimedCall reduce(const Workload& work) {
    auto options = with_buffers<gloo::ReduceOptions>(work);
    scratch_.resize(work.count);
    if (work.rank != work.root) options->setOutput(scratch_.data(), scratch_.size());
    options->setRoot(work.root);
    options->setReduceFunction(add);
    return call("reduce", gloo::reduce, options);
  }

  TimedCall gather(const Workload& work) {
    auto options = with_buffers<gloo::GatherOptions>(work);
    options->setRoot(work.root);
    return call("gather", gloo::gather, options);
  }

  TimedCall scatter(const Workload& work) {
    auto options = std::make_shared<gloo::ScatterOptions>(context_);
    std::vector<float*> chunks;
    for (std::size_t at = 0; at != work.in().size(); at += work.count) {
      chunks.push_back(&work.in()[at]);
    }
    options->setInputs(chunks, work.count);
    options->setOutput(work.out().data(), work.count);
    options->setRoot(work.root);
    return call("scatter", gloo::scatter, options);
  }

  TimedCall sendrecv(const Workload& work) {
    const std::shared_ptr in =
        context_->createUnboundBuffer(work.in().data(), work.in_bytes.size());
    const std::shared_ptr out =
        context_->createUnboundBuffer(work.out().data(), work.in_bytes.size());
    const auto slot = static_cast<std::uint64_t>(context_->nextSlot());
    return {"send + recv",
            [&work, in, out, slot] {
              out->recv(work.left(), slot);
              in->send(work.right(), slot);
            },
            [in, out] {
              in->waitSend();
              out->waitRecv();
            }};
  }

  bool oversubscribed_;
  std::shared_ptr<gloo::transport::Device> device_;
  gloo::rendezvous::ContextFactory factory_;
  // Not the factory's own context, whose tiny messages make Gloo shrink its sockets' buffers.
  Context context_;
  std::vector<float> scratch_;
};

void run_round(const Round& round) {
  fork_ranks(round.world, [&](int rank) {
    Contender contender(round, rank);
    run_rank(round, rank, [&](const Workload& work) { return contender.calls_for(work); });
  });
}

}  // namespace

int main(int argc, char** argv) { return run_main(argc, argv, run_round); }
