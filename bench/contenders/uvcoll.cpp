// uvcoll's calls, with the options in the environment.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "harness.hpp"

namespace {

using harness::Call;
using harness::Collective;
using harness::Gap;
using harness::root;
using harness::Trial;
using uvcoll::Comm;

template <class Post>
Call posted(std::string name, const Post& post) {
  return {std::move(name), false, [post](Gap& gap) {
            auto pending = post();
            gap();
            pending.get();
          }};
}

Call sendrecv(Comm& comm, const Trial& trial) {
  return {"send_from + recv_into", false,
          [&comm, &trial, left = trial.left(), right = trial.right()](Gap& gap) {
            auto received = comm.recv_into(trial.out, left);
            auto sent = comm.send_from(trial.in, right);
            gap();
            sent.get();
            received.get();
          }};
}

std::vector<Call> all_reduce_many(Comm& comm, const Trial& trial) {
  const auto pieces = trial.pieces();
  return {
      posted("all_reduce_many_into", [&comm, pieces] { return comm.all_reduce_many_into(pieces); }),
      {"one by one", true, [&comm, pieces](Gap&) {
         for (const auto piece : pieces) comm.all_reduce_into(piece, piece).get();
       }}};
}

/// This call owns its vector, so the trial's buffer follows the vector.
Call all_reduce_custom(Comm& comm, Trial& trial) {
  auto values = std::make_shared<std::vector<float>>(trial.count);
  trial.in = trial.out = *values;
  return {"all_reduce", false, [&comm, &trial, values](Gap& gap) {
            auto pending = comm.all_reduce(std::move(*values), std::plus<float>());
            gap();
            *values = pending.get();
            trial.in = trial.out = *values;
          }};
}

Call split(Comm& comm, const Trial& trial) {
  auto group = std::make_shared<std::optional<Comm>>();
  return {"split", false,
          [&comm, &trial, group](Gap& gap) {
            auto pending = comm.split(trial.rank % 2, -trial.rank);
            gap();
            const Comm& made = group->emplace(pending.get());
            trial.out[0] = static_cast<float>(made.rank());
            trial.out[1] = static_cast<float>(made.world());
          },
          [group] { group->reset(); }};
}

std::vector<Call> calls_for(Comm& comm, Trial& trial) {
  const auto& in = trial.in;
  const auto& out = trial.out;
  switch (trial.collective) {
    case Collective::all_reduce:
      return {posted("all_reduce_into", [&] { return comm.all_reduce_into(in, out); })};
    case Collective::reduce_scatter:
      return {posted("reduce_scatter_into", [&] { return comm.reduce_scatter_into(in, out); })};
    case Collective::all_gather:
      return {posted("all_gather_into", [&] { return comm.all_gather_into(in, out); })};
    case Collective::broadcast:
      return {posted("broadcast_into", [&] { return comm.broadcast_into(out, root); })};
    case Collective::barrier: return {posted("barrier", [&] { return comm.barrier(); })};
    case Collective::reduce:
      return {posted("reduce_into", [&] { return comm.reduce_into(in, out, root); })};
    case Collective::gather:
      return {posted("gather_into", [&] { return comm.gather_into(in, out, root); })};
    case Collective::scatter:
      return {posted("scatter_into", [&] { return comm.scatter_into(in, out, root); })};
    case Collective::all_to_all:
      return {posted("all_to_all_into", [&] { return comm.all_to_all_into(in, out); })};
    case Collective::exclusive_scan:
      return {posted("exclusive_scan_into", [&] { return comm.exclusive_scan_into(in, out); })};
    case Collective::sendrecv: return {sendrecv(comm, trial)};
    case Collective::all_reduce_many: return all_reduce_many(comm, trial);
    case Collective::all_reduce_custom: return {all_reduce_custom(comm, trial)};
    case Collective::split: return {split(comm, trial)};
  }
  return {};
}

void contend(const harness::Job& job) {
  uvcoll::Options options = uvcoll::Options::from_env();
  options.run_timeout = {};  // bench/compare keeps the time limit.
  const auto body = [&job](Comm& comm) {
    harness::run_rank(job, comm.rank(), [&comm](Trial& trial) { return calls_for(comm, trial); });
  };
  uvcoll::spawn(job.world, body, options);
}

}  // namespace

int main(int argc, char** argv) { return harness::run_main(argc, argv, contend); }
