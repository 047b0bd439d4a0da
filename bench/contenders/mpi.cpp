// MPI's blocking and non-blocking calls, built once for each implementation. MPI's default error
// handler ends the job, so no status needs checking.

#include <mpi.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <stdexcept>
#include <utility>

#include "harness.hpp"

namespace {

using namespace harness;

/// A collective and its "I" form, which takes the same arguments and a request.
template <auto Blocking, auto Nonblocking, class... Arguments>
std::vector<TimedCall> both(const std::string& name, Arguments... arguments) {
  std::string capitalised = name;
  capitalised.front() = static_cast<char>(std::toupper(name.front()));
  const auto request = std::make_shared<MPI_Request>();
  return {{"MPI_" + capitalised, [=] { Blocking(arguments..., MPI_COMM_WORLD); }},
          {"MPI_I" + name, [=] { Nonblocking(arguments..., MPI_COMM_WORLD, request.get()); },
           [=] { MPI_Wait(request.get(), MPI_STATUS_IGNORE); }}};
}

std::vector<TimedCall> sendrecv(const float* in, float* out, int count, int left, int right) {
  const auto sent = std::make_shared<MPI_Request>();
  const auto received = std::make_shared<MPI_Request>();
  return {{"MPI_Sendrecv",
           [=] {
             MPI_Sendrecv(in, count, MPI_FLOAT, right, 0, out, count, MPI_FLOAT, left, 0,
                          MPI_COMM_WORLD, MPI_STATUS_IGNORE);
           }},
          {"MPI_Isend + MPI_Irecv",
           [=] {
             MPI_Irecv(out, count, MPI_FLOAT, left, 0, MPI_COMM_WORLD, received.get());
             MPI_Isend(in, count, MPI_FLOAT, right, 0, MPI_COMM_WORLD, sent.get());
           },
           [=] {
             MPI_Wait(sent.get(), MPI_STATUS_IGNORE);
             MPI_Wait(received.get(), MPI_STATUS_IGNORE);
           }}};
}

/// MPI has no call for a list of buffers, so this does what its users do.
TimedCall packed_all_reduce(const Workload& work, int count) {
  return {"pack + MPI_Allreduce",
          [count, pieces = work.pieces(), packed = std::vector<float>(work.count)]() mutable {
            float* at = packed.data();
            for (const auto piece : pieces) at = std::copy(piece.begin(), piece.end(), at);
            MPI_Allreduce(MPI_IN_PLACE, packed.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
            at = packed.data();
            for (const auto piece : pieces) {
              std::copy_n(at, piece.size(), piece.begin());
              at += piece.size();
            }
          }};
}

TimedCall split(Workload& work) {
  const auto group = std::make_shared<MPI_Comm>();
  return {
      "MPI_Comm_split",
      [&work, group] { MPI_Comm_split(MPI_COMM_WORLD, work.rank % 2, -work.rank, group.get()); },
      nullptr,
      [&work, group] {
        MPI_Comm_rank(*group, &work.split_rank);
        MPI_Comm_size(*group, &work.split_world);
        MPI_Comm_free(group.get());
      }};
}

TimedCall split_barrier_close(Workload& work) {
  return {"MPI_Comm_split + MPI_Barrier + MPI_Comm_free", [&work] {
            MPI_Comm group = MPI_COMM_NULL;
            MPI_Comm_split(MPI_COMM_WORLD, 0, -work.rank, &group);
            MPI_Comm_rank(group, &work.split_rank);
            MPI_Comm_size(group, &work.split_world);
            MPI_Barrier(group);
            MPI_Comm_free(&group);
          }};
}

void add(void* in, void* in_out, int* count, MPI_Datatype* /*type*/) {
  const auto* addends = static_cast<const float*>(in);
  auto* sums = static_cast<float*>(in_out);
  for (int i = 0, end = *count; i != end; ++i) sums[i] += addends[i];
}

/// `counts` must outlive the calls.
std::vector<TimedCall> calls_for(Workload& work, MPI_Op custom_sum, std::vector<int>& counts) {
  if (!std::in_range<int>(work.count)) throw std::length_error("MPI counts in 32 bits");
  const int n = static_cast<int>(work.count);
  const int root = work.root;
  const float* in = work.in().data();
  float* out = work.out().data();
  MPI_Datatype type = MPI_FLOAT;
  switch (work.collective) {
    case Collective::all_reduce:
      return both<MPI_Allreduce, MPI_Iallreduce>("allreduce", in, out, n, type, MPI_SUM);
    case Collective::reduce_scatter: {
      // MPI has two, with different algorithms behind them.
      counts.assign(static_cast<std::size_t>(work.world), n);
      const auto block = both<MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block>(
          "reduce_scatter_block", in, out, n, type, MPI_SUM);
      const auto counted = both<MPI_Reduce_scatter, MPI_Ireduce_scatter>(
          "reduce_scatter", in, out, counts.data(), type, MPI_SUM);
      return {block[0], block[1], counted[0], counted[1]};
    }
    case Collective::all_gather:
      return both<MPI_Allgather, MPI_Iallgather>("allgather", in, n, type, out, n, type);
    case Collective::broadcast: return both<MPI_Bcast, MPI_Ibcast>("bcast", out, n, type, root);
    case Collective::barrier: return both<MPI_Barrier, MPI_Ibarrier>("barrier");
    case Collective::reduce:
      return both<MPI_Reduce, MPI_Ireduce>("reduce", in, out, n, type, MPI_SUM, root);
    case Collective::gather:
      return both<MPI_Gather, MPI_Igather>("gather", in, n, type, out, n, type, root);
    case Collective::scatter:
      return both<MPI_Scatter, MPI_Iscatter>("scatter", in, n, type, out, n, type, root);
    case Collective::all_to_all:
      return both<MPI_Alltoall, MPI_Ialltoall>("alltoall", in, n, type, out, n, type);
    case Collective::exclusive_scan: {
      auto calls = both<MPI_Exscan, MPI_Iexscan>("exscan", in, out, n, type, MPI_SUM);
      for (TimedCall& call : calls) {  // MPI leaves the first rank's result undefined.
        if (work.rank == 0) call.after = [=] { std::fill_n(out, n, 0.0F); };
      }
      return calls;
    }
    case Collective::sendrecv: return sendrecv(in, out, n, work.left(), work.right());
    case Collective::all_reduce_many: return {packed_all_reduce(work, n)};
    case Collective::all_reduce_custom:
      return both<MPI_Allreduce, MPI_Iallreduce>("allreduce", MPI_IN_PLACE, out, n, type,
                                                 custom_sum);
    case Collective::split: return {split(work)};
    case Collective::split_barrier_close: return {split_barrier_close(work)};
  }
  return {};
}

void run_round(const Round& round) {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  int world = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world);
  if (world != round.world) throw std::runtime_error("the launcher belongs to another MPI");
  MPI_Op custom_sum = MPI_OP_NULL;
  MPI_Op_create(add, 1, &custom_sum);
  std::vector<int> counts;
  run_rank(round, rank, [&](Workload& work) { return calls_for(work, custom_sum, counts); });
  MPI_Op_free(&custom_sum);
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) { return run_main(argc, argv, run_round); }
