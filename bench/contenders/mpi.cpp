// MPI's blocking and non-blocking calls, built once for each implementation. MPI's default error
// handler ends the job, so no status needs checking.

#include <mpi.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "harness.hpp"

namespace {

using harness::Call;
using harness::Collective;
using harness::Gap;
using harness::root;
using harness::Trial;

/// A collective and its "I" form, which takes the same arguments and a request.
template <auto Blocking, auto Nonblocking, class... Arguments>
std::vector<Call> both(const std::string& name, Arguments... arguments) {
  std::string capitalised = name;
  capitalised.front() = static_cast<char>(std::toupper(name.front()));
  return {{"MPI_" + capitalised, true, [=](Gap&) { Blocking(arguments..., MPI_COMM_WORLD); }},
          {"MPI_I" + name, false, [=](Gap& gap) {
             MPI_Request request = MPI_REQUEST_NULL;
             Nonblocking(arguments..., MPI_COMM_WORLD, &request);
             gap();
             // NOLINTNEXTLINE(*MPI-Checker): it knows only some of the non-blocking calls.
             MPI_Wait(&request, MPI_STATUS_IGNORE);
           }}};
}

std::vector<Call> sendrecv(const Trial& trial, int count) {
  const float* in = trial.in.data();
  float* out = trial.out.data();
  const int left = trial.left();
  const int right = trial.right();
  return {{"MPI_Sendrecv", true,
           [=](Gap&) {
             MPI_Sendrecv(in, count, MPI_FLOAT, right, 0, out, count, MPI_FLOAT, left, 0,
                          MPI_COMM_WORLD, MPI_STATUS_IGNORE);
           }},
          {"MPI_Isend + MPI_Irecv", false, [=](Gap& gap) {
             MPI_Request received = MPI_REQUEST_NULL;
             MPI_Request sent = MPI_REQUEST_NULL;
             MPI_Irecv(out, count, MPI_FLOAT, left, 0, MPI_COMM_WORLD, &received);
             MPI_Isend(in, count, MPI_FLOAT, right, 0, MPI_COMM_WORLD, &sent);
             gap();
             MPI_Wait(&sent, MPI_STATUS_IGNORE);
             MPI_Wait(&received, MPI_STATUS_IGNORE);
           }}};
}

/// MPI has no call for a list of buffers, so this does what its users do.
Call packed_all_reduce(const Trial& trial, int count) {
  return {"pack + MPI_Allreduce", true,
          [count, pieces = trial.pieces(), packed = std::vector<float>(trial.count)](Gap&) mutable {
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

Call split(const Trial& trial) {
  auto group = std::make_shared<MPI_Comm>(MPI_COMM_NULL);
  return {"MPI_Comm_split", true,
          [&trial, group](Gap&) {
            int rank = 0;
            int size = 0;
            MPI_Comm_split(MPI_COMM_WORLD, trial.rank % 2, -trial.rank, group.get());
            MPI_Comm_rank(*group, &rank);
            MPI_Comm_size(*group, &size);
            trial.out[0] = static_cast<float>(rank);
            trial.out[1] = static_cast<float>(size);
          },
          [group] { MPI_Comm_free(group.get()); }};
}

void add(void* in, void* in_out, int* count, MPI_Datatype* /*type*/) {
  const auto* addends = static_cast<const float*>(in);
  auto* sums = static_cast<float*>(in_out);
  for (int i = 0, end = *count; i != end; ++i) sums[i] += addends[i];
}

std::vector<Call> calls_for(const Trial& trial, MPI_Op custom_sum) {
  if (!std::in_range<int>(trial.count)) throw std::length_error("MPI counts in 32 bits");
  const int n = static_cast<int>(trial.count);
  const float* in = trial.in.data();
  float* out = trial.out.data();
  MPI_Datatype type = MPI_FLOAT;
  switch (trial.collective) {
    case Collective::all_reduce:
      return both<MPI_Allreduce, MPI_Iallreduce>("allreduce", in, out, n, type, MPI_SUM);
    case Collective::reduce_scatter:
      return both<MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block>("reduce_scatter_block", in,
                                                                       out, n, type, MPI_SUM);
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
    case Collective::exclusive_scan:
      return both<MPI_Exscan, MPI_Iexscan>("exscan", in, out, n, type, MPI_SUM);
    case Collective::sendrecv: return sendrecv(trial, n);
    case Collective::all_reduce_many: return {packed_all_reduce(trial, n)};
    case Collective::all_reduce_custom:
      return both<MPI_Allreduce, MPI_Iallreduce>("allreduce", MPI_IN_PLACE, out, n, type,
                                                 custom_sum);
    case Collective::split: return {split(trial)};
  }
  return {};
}

/// MPI has two reduce-scatters, with different algorithms behind them.
void add_counted_reduce_scatter(std::vector<Call>& calls, const Trial& trial,
                                std::vector<int>& counts) {
  counts.assign(static_cast<std::size_t>(trial.world), static_cast<int>(trial.count));
  for (Call& call : both<MPI_Reduce_scatter, MPI_Ireduce_scatter>("reduce_scatter", trial.in.data(),
                                                                  trial.out.data(), counts.data(),
                                                                  MPI_FLOAT, MPI_SUM)) {
    calls.push_back(std::move(call));
  }
}

void contend(const harness::Job& job) {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  int world = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world);
  if (world != job.world) throw std::runtime_error("the launcher belongs to another MPI");
  MPI_Op custom_sum = MPI_OP_NULL;
  MPI_Op_create(add, 1, &custom_sum);

  std::vector<int> counts;
  harness::run_rank(job, rank, [&](const Trial& trial) {
    std::vector<Call> calls = calls_for(trial, custom_sum);
    if (trial.collective == Collective::reduce_scatter) {
      add_counted_reduce_scatter(calls, trial, counts);
    }
    return calls;
  });
  MPI_Op_free(&custom_sum);
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) { return harness::run_main(argc, argv, contend); }
