#include "cli/benchmark/uvcoll_calls.hpp"

#include <algorithm>
#include <concepts>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "collectives/visit_dtype.hpp"

namespace uvcoll::benchmark {
namespace {

template <class Post>
TimedCall post_and_get(const char* name, const Post& post) {
  const auto future = std::make_shared<Future<void>>();
  return {name, [=] { *future = post(); }, [=] { future->get(); }};
}

/// Closing the group is not timed.
TimedCall split_call(Comm& comm, Workload& work) {
  const auto future = std::make_shared<Future<Comm>>();
  const auto group = std::make_shared<std::optional<Comm>>();
  return {"split", [&, future] { *future = comm.split(work.rank % 2, -work.rank); },
          [=] { *group = future->get(); },
          [&work, group] {
            work.split_rank = (*group)->rank();
            work.split_world = (*group)->world();
            group->reset();
          }};
}

TimedCall split_barrier_close_call(Comm& comm, Workload& work) {
  const auto future = std::make_shared<Future<Comm>>();
  return {"split + barrier + close", [&, future] { *future = comm.split(0, -work.rank); },
          [&work, future] {
            Comm group = future->get();
            work.split_rank = group.rank();
            work.split_world = group.world();
            group.barrier().get();
            group.close().get();
          }};
}

template <class T>
TimedCall sendrecv_call(Comm& comm, const Workload& work) {
  const auto sent = std::make_shared<Future<void>>();
  const auto received = std::make_shared<Future<std::size_t>>();
  return {"send_from + recv_into",
          [&, sent, received, left = work.left(), right = work.right()] {
            *received = comm.recv_into(work.out<T>(), left);
            *sent = comm.send_from(work.in<T>(), right);
          },
          [=] {
            sent->get();
            received->get();
          }};
}

/// This call owns its vector, so the workload's buffer follows the vector.
template <class T>
TimedCall custom_sum_call(Comm& comm, Workload& work) {
  const auto add = [](T a, T b) {
    if constexpr (std::integral<T>) {
      using Unsigned = std::make_unsigned_t<T>;
      return static_cast<T>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
    } else if constexpr (std::floating_point<T>) {
      return a + b;
    } else {
      return T(static_cast<float>(a) + static_cast<float>(b));
    }
  };
  const auto values = std::make_shared<std::vector<T>>(work.count);
  const auto future = std::make_shared<Future<std::vector<T>>>();
  const auto follow = [&work, values] {
    work.in_bytes = work.out_bytes = std::as_writable_bytes(std::span(*values));
  };
  follow();
  return {"all_reduce", [=, &comm] { *future = comm.all_reduce(std::move(*values), add); },
          [=] { *values = future->get(); }, follow};
}

template <class T>
TimedCall typed_call(Comm& comm, Workload& work) {
  const std::span<T> in = work.in<T>();
  const std::span<T> out = work.out<T>();
  const Op op = work.op;
  const int root = work.root;
  switch (work.collective) {
    case Collective::all_reduce: break;
    case Collective::reduce_scatter:
      return post_and_get("reduce_scatter_into",
                          [=, &comm] { return comm.reduce_scatter_into(in, out, op); });
    case Collective::all_gather:
      return post_and_get("all_gather_into", [=, &comm] { return comm.all_gather_into(in, out); });
    case Collective::broadcast:
      return post_and_get("broadcast_into", [=, &comm] {
        if (in.data() != out.data()) std::copy(in.begin(), in.end(), out.begin());
        return comm.broadcast_into(out, root);
      });
    case Collective::barrier: return post_and_get("barrier", [&comm] { return comm.barrier(); });
    case Collective::reduce:
      return post_and_get("reduce_into",
                          [=, &comm] { return comm.reduce_into(in, out, root, op); });
    case Collective::gather:
      return post_and_get("gather_into", [=, &comm] { return comm.gather_into(in, out, root); });
    case Collective::scatter:
      return post_and_get("scatter_into", [=, &comm] { return comm.scatter_into(in, out, root); });
    case Collective::all_to_all:
      return post_and_get("all_to_all_into", [=, &comm] { return comm.all_to_all_into(in, out); });
    case Collective::exclusive_scan:
      return post_and_get("exclusive_scan_into",
                          [=, &comm] { return comm.exclusive_scan_into(in, out, op); });
    case Collective::sendrecv: return sendrecv_call<T>(comm, work);
    case Collective::all_reduce_many:
      return post_and_get("all_reduce_many_into", [&comm, op, pieces = work.pieces<T>()] {
        return comm.all_reduce_many_into(pieces, op);
      });
    case Collective::all_reduce_custom: return custom_sum_call<T>(comm, work);
    case Collective::split: return split_call(comm, work);
    case Collective::split_barrier_close: return split_barrier_close_call(comm, work);
  }
  return post_and_get("all_reduce_into", [=, &comm] { return comm.all_reduce_into(in, out, op); });
}

}  // namespace

TimedCall uvcoll_call(Comm& comm, Workload& work) {
  return detail::visit_dtype(work.type, [&]<class T>() { return typed_call<T>(comm, work); });
}

}  // namespace uvcoll::benchmark
