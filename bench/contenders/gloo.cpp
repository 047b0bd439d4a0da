// Gloo's calls over loopback TCP. Gloo has no launcher, so this forks the ranks.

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
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "harness.hpp"

namespace {

using harness::Call;
using harness::Collective;
using harness::Gap;
using harness::root;
using harness::Trial;
using Context = std::shared_ptr<gloo::Context>;

/// A polling pair's writes block, so it is safe only while they fit the socket's buffer.
constexpr std::size_t most_polled_bytes = std::size_t{1} << 20U;

void add(void* out, const void* a, const void* b, std::size_t count) {
  gloo::sum<float>(out, a, b, count);
}

class Contender {
 public:
  Contender(const harness::Job& job, int rank)
      : crowded_(job.crowded),
        device_(loopback_device()),
        factory_(connect(job, rank)),
        context_(factory_.makeContext(device_)) {}

  std::vector<Call> calls_for(const Trial& trial) {
    switch (trial.collective) {
      case Collective::all_reduce:
        return {all_reduce("allreduce ring", trial, gloo::AllreduceOptions::Algorithm::RING),
                all_reduce("allreduce bcube", trial, gloo::AllreduceOptions::Algorithm::BCUBE),
                all_reduce_class<gloo::AllreduceRing<float>>("AllreduceRing", trial),
                all_reduce_class<gloo::AllreduceRingChunked<float>>("AllreduceRingChunked", trial),
                all_reduce_class<gloo::AllreduceHalvingDoubling<float>>("AllreduceHalvingDoubling",
                                                                        trial)};
      case Collective::all_reduce_custom:
        return {all_reduce("allreduce ring", trial, gloo::AllreduceOptions::Algorithm::RING),
                all_reduce("allreduce bcube", trial, gloo::AllreduceOptions::Algorithm::BCUBE)};
      case Collective::reduce_scatter: return {reduce_scatter(trial)};
      case Collective::all_gather:
        return {call("allgather", gloo::allgather, with_buffers<gloo::AllgatherOptions>(trial))};
      case Collective::broadcast: return {broadcast(trial)};
      case Collective::barrier:
        return {call("barrier", gloo::barrier, std::make_shared<gloo::BarrierOptions>(context_))};
      case Collective::reduce: return {reduce(trial)};
      case Collective::gather: return {gather(trial)};
      case Collective::scatter: return {scatter(trial)};
      case Collective::all_to_all:
        return {call("alltoall", gloo::alltoall, with_buffers<gloo::AlltoallOptions>(trial))};
      case Collective::sendrecv: return {sendrecv(trial)};
      default: return {};
    }
  }

 private:
  /// Gloo's I/O thread spins on a lock that the caller holds, so if its wake-up preempts the caller
  /// a whole time slice is lost. It inherits `SCHED_BATCH`, whose wake-ups preempt nobody.
  static std::shared_ptr<gloo::transport::Device> loopback_device() {
    gloo::transport::tcp::attr address;
    address.hostname = "127.0.0.1";
    const sched_param no_priority{};
    sched_setscheduler(0, SCHED_BATCH, &no_priority);
    auto device = gloo::transport::tcp::CreateDevice(address);
    sched_setscheduler(0, SCHED_OTHER, &no_priority);
    return device;
  }

  Context connect(const harness::Job& job, int rank) {
    gloo::rendezvous::FileStore store(job.directory);
    auto context = std::make_shared<gloo::rendezvous::Context>(rank, job.world);
    context->connectFullMesh(store, device_);
    return context;
  }

  /// Connections for one of the algorithm classes, which can read them on the calling thread. That
  /// is Gloo's fastest way for small arrays.
  Context class_context(const Trial& trial) {
    Context context = factory_.makeContext(device_);
    for (int peer = 0; peer != trial.world && trial.bytes <= most_polled_bytes; ++peer) {
      if (peer != trial.rank) context->getPair(peer)->setSync(true, !crowded_);
    }
    return context;
  }

  template <class Function, class Options>
  static Call call(std::string name, Function* function, const std::shared_ptr<Options>& options) {
    return {std::move(name), true, [function, options](Gap&) { function(*options); }};
  }

  template <class Options>
  std::shared_ptr<Options> with_buffers(const Trial& trial) {
    auto options = std::make_shared<Options>(context_);
    if (trial.in.data() != trial.out.data()) options->setInput(trial.in.data(), trial.in.size());
    if (!trial.out.empty()) options->setOutput(trial.out.data(), trial.out.size());
    return options;
  }

  Call all_reduce(std::string name, const Trial& trial,
                  gloo::AllreduceOptions::Algorithm algorithm) {
    auto options = with_buffers<gloo::AllreduceOptions>(trial);
    options->setAlgorithm(algorithm);
    options->setReduceFunction(add);
    return call(std::move(name), gloo::allreduce, options);
  }

  /// The classes work in place, so they start with a copy.
  template <class Algorithm>
  Call all_reduce_class(std::string name, const Trial& trial) {
    auto algorithm = std::make_shared<Algorithm>(
        class_context(trial), std::vector{trial.out.data()}, static_cast<int>(trial.count));
    return {std::move(name), true, [&trial, algorithm](Gap&) {
              std::ranges::copy(trial.in, trial.out.begin());
              algorithm->run();
            }};
  }

  /// It overwrites its input, and leaves the result at the front.
  Call reduce_scatter(const Trial& trial) {
    const std::vector<int> counts(static_cast<std::size_t>(trial.world),
                                  static_cast<int>(trial.count));
    auto algorithm = std::make_shared<gloo::ReduceScatterHalvingDoubling<float>>(
        class_context(trial), std::vector{trial.in.data()}, static_cast<int>(trial.in.size()),
        counts);
    return {"ReduceScatterHalvingDoubling", true, [&trial, algorithm](Gap&) {
              algorithm->run();
              std::ranges::copy(trial.in.first(trial.count), trial.out.begin());
            }};
  }

  Call broadcast(const Trial& trial) {
    auto options = with_buffers<gloo::BroadcastOptions>(trial);
    options->setRoot(root);
    return call("broadcast", gloo::broadcast, options);
  }

  /// Every rank needs an output, as scratch.
  Call reduce(const Trial& trial) {
    auto options = with_buffers<gloo::ReduceOptions>(trial);
    scratch_.resize(trial.count);
    if (trial.rank != root) options->setOutput(scratch_.data(), scratch_.size());
    options->setRoot(root);
    options->setReduceFunction(add);
    return call("reduce", gloo::reduce, options);
  }

  Call gather(const Trial& trial) {
    auto options = with_buffers<gloo::GatherOptions>(trial);
    options->setRoot(root);
    return call("gather", gloo::gather, options);
  }

  Call scatter(const Trial& trial) {
    auto options = std::make_shared<gloo::ScatterOptions>(context_);
    std::vector<float*> chunks;
    for (std::size_t at = 0; at != trial.in.size(); at += trial.count) {
      chunks.push_back(&trial.in[at]);
    }
    options->setInputs(chunks, trial.count);
    options->setOutput(trial.out.data(), trial.count);
    options->setRoot(root);
    return call("scatter", gloo::scatter, options);
  }

  Call sendrecv(const Trial& trial) {
    const std::shared_ptr in = context_->createUnboundBuffer(trial.in.data(), trial.bytes);
    const std::shared_ptr out = context_->createUnboundBuffer(trial.out.data(), trial.bytes);
    const auto slot = static_cast<std::uint64_t>(context_->nextSlot());
    return {"send + recv", false, [&trial, in, out, slot](Gap& gap) {
              out->recv(trial.left(), slot);
              in->send(trial.right(), slot);
              gap();
              in->waitSend();
              out->waitRecv();
            }};
  }

  bool crowded_;
  std::shared_ptr<gloo::transport::Device> device_;
  gloo::rendezvous::ContextFactory factory_;
  // Not the factory's own context, whose tiny messages make Gloo shrink its sockets' buffers.
  Context context_;
  std::vector<float> scratch_;
};

/// Returns in every rank when it is done, and in the parent once they all are.
void contend(const harness::Job& job) {
  for (int rank = 0; rank != job.world; ++rank) {
    const pid_t child = fork();
    if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // The parent leaves at the first failure.
    Contender contender(job, rank);
    harness::run_rank(job, rank, [&](const Trial& trial) { return contender.calls_for(trial); });
    return;
  }
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) throw std::runtime_error("a Gloo rank failed");
  }
}

}  // namespace

int main(int argc, char** argv) { return harness::run_main(argc, argv, contend); }
