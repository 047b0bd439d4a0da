#include "cli/benchmark/uvcoll_calls.hpp"

#include <algorithm>
#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "collectives/visit_dtype.hpp"

namespace uvcoll::benchmark {
namespace {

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
T add(T a, T b) {
  if constexpr (std::integral<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
  } else if constexpr (std::floating_point<T>) {
    return a + b;
  } else {
    return T(static_cast<float>(a) + static_cast<float>(b));
  }
}

/// The calls that depend on the element type. A function object for each is slow to compile.
class DataCall {
 public:
  virtual ~DataCall() = default;
  virtual void post() = 0;
  virtual void wait() = 0;
  virtual void after() = 0;
};

template <class T>
class TypedCall final : public DataCall {
 public:
  TypedCall(Comm& comm, Workload& work)
      : comm_(comm), work_(work), in_(work.in<T>()), out_(work.out<T>()) {
    if (work.collective == Collective::all_reduce_many) pieces_ = work.pieces<T>();
    if (work.collective == Collective::all_reduce_custom) values_.resize(work.count);
    after();
  }

  void post() override {
    if (work_.collective == Collective::all_reduce_custom) {
      summed_ = comm_.all_reduce(std::move(values_), [](T a, T b) { return add(a, b); });
    } else {
      done_ = post_borrowing();
    }
  }

  void wait() override {
    if (work_.collective == Collective::all_reduce_custom) {
      values_ = summed_.get();
      return;
    }
    done_.get();
    if (work_.collective == Collective::sendrecv) received_.get();
  }

  /// A call that owns its vector has the workload's buffer follow that.
  void after() override {
    if (work_.collective != Collective::all_reduce_custom) return;
    work_.in_bytes = work_.out_bytes = std::as_writable_bytes(std::span(values_));
  }

 private:
  Future<void> post_borrowing() {
    const Op op = work_.op;
    const int root = work_.root;
    switch (work_.collective) {
      case Collective::reduce_scatter: return comm_.reduce_scatter_into(in_, out_, op);
      case Collective::all_gather: return comm_.all_gather_into(in_, out_);
      case Collective::broadcast:
        if (in_.data() != out_.data()) std::copy(in_.begin(), in_.end(), out_.begin());
        return comm_.broadcast_into(out_, root);
      case Collective::barrier: return comm_.barrier();
      case Collective::reduce: return comm_.reduce_into(in_, out_, root, op);
      case Collective::gather: return comm_.gather_into(in_, out_, root);
      case Collective::scatter: return comm_.scatter_into(in_, out_, root);
      case Collective::all_to_all: return comm_.all_to_all_into(in_, out_);
      case Collective::exclusive_scan: return comm_.exclusive_scan_into(in_, out_, op);
      case Collective::sendrecv:
        received_ = comm_.recv_into(out_, left_);
        return comm_.send_from(in_, right_);
      case Collective::all_reduce_many: return comm_.all_reduce_many_into(pieces_, op);
      default: return comm_.all_reduce_into(in_, out_, op);
    }
  }

  Comm& comm_;
  Workload& work_;
  std::span<T> in_;
  std::span<T> out_;
  int left_ = work_.left();
  int right_ = work_.right();
  std::vector<std::span<T>> pieces_;
  std::vector<T> values_;
  Future<void> done_;
  Future<std::size_t> received_;
  Future<std::vector<T>> summed_;
};

std::string name_of_call(const Workload& work) {
  switch (work.collective) {
    case Collective::barrier: return "barrier";
    case Collective::sendrecv: return "send_from + recv_into";
    case Collective::all_reduce_custom: return "all_reduce";
    default: return std::string(work.traits().name) + "_into";
  }
}

}  // namespace

TimedCall uvcoll_call(Comm& comm, Workload& work) {
  if (work.collective == Collective::split) return split_call(comm, work);
  if (work.collective == Collective::split_barrier_close) {
    return split_barrier_close_call(comm, work);
  }
  const std::shared_ptr<DataCall> call =
      detail::visit_dtype(work.type, [&]<class T>() -> std::unique_ptr<DataCall> {
        return std::make_unique<TypedCall<T>>(comm, work);
      });
  return {name_of_call(work), [call] { call->post(); }, [call] { call->wait(); },
          [call] { call->after(); }};
}

}  // namespace uvcoll::benchmark
