#include "cli/workload.hpp"

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <uvcoll/bounds.hpp>
#include <vector>

#include "cli/layout.hpp"
#include "collectives/visit_dtype.hpp"

namespace uvcoll::cli {
namespace {

class BarrierWorkload final : public Workload {
 public:
  explicit BarrierWorkload(Comm& comm) : comm_(comm) {}

  void prepare() override {}
  void post() override { pending_ = comm_.barrier(); }
  void finish() override { pending_.get(); }
  [[nodiscard]] std::optional<std::size_t> count_wrong() const override { return std::nullopt; }

 private:
  Comm& comm_;
  Future<void> pending_;
};

/// Parts the even ranks from the odd, each in reverse order. Closing the group is not timed.
class SplitWorkload final : public Workload {
 public:
  explicit SplitWorkload(Comm& comm) : comm_(comm) {}

  void prepare() override { group_.reset(); }
  void post() override { pending_ = comm_.split(comm_.rank() % 2, -comm_.rank()); }
  void finish() override { group_ = pending_.get(); }

  [[nodiscard]] std::optional<std::size_t> count_wrong() const override {
    const int members = (comm_.world() + 1 - comm_.rank() % 2) / 2;
    const int place = members - 1 - comm_.rank() / 2;
    return group_ && group_->world() == members && group_->rank() == place ? 0 : 1;
  }

 private:
  Comm& comm_;
  std::optional<Comm> group_;
  Future<Comm> pending_;
};

/// A sum as a caller would write it, for `all_reduce_custom`.
struct Add {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::integral<T>) {
      using Unsigned = std::make_unsigned_t<T>;
      return static_cast<T>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
    } else if constexpr (std::floating_point<T>) {
      return a + b;
    } else {
      return T(static_cast<float>(a) + static_cast<float>(b));
    }
  }
};

template <class T>
class ArrayWorkload final : public Workload {
 public:
  ArrayWorkload(Comm& comm, const Trial& trial)
      : comm_(comm),
        trial_(trial),
        layout_(layout_of(trial, comm.rank(), comm.world())),
        buffer_(layout_.elements) {
    if (trial.collective != Collective::all_reduce_many) return;
    for (const Bounds piece : chunk_bounds(trial.count, trial.buffers)) {
      pieces_.push_back(part(piece));
    }
    // Out of order, so that the list cannot pass for one contiguous array.
    std::reverse(pieces_.begin(), pieces_.end());
  }

  void prepare() override {
    layout_.input.pattern.fill(std::as_writable_bytes(part(layout_.input.where)), ++shift_);
  }

  void post() override {
    if (trial_.collective == Collective::all_reduce_custom) {
      owned_ = comm_.all_reduce(std::move(buffer_), Add());
    } else {
      borrowed_ = post_borrowing(part(layout_.input.where), part(layout_.output));
    }
  }

  void finish() override {
    if (trial_.collective == Collective::all_reduce_custom) {
      buffer_ = owned_.get();
      return;
    }
    borrowed_.get();
    if (trial_.collective == Collective::sendrecv) received_.get();
  }

  [[nodiscard]] std::optional<std::size_t> count_wrong() const override {
    if (buffer_.size() != layout_.elements) return layout_.elements;
    std::size_t wrong = 0;
    for (const Region& region : layout_.expected) {
      const auto actual = std::span(buffer_).subspan(region.where.begin, region.where.size());
      wrong += region.pattern.count_wrong(std::as_bytes(actual), region.first + shift_);
    }
    return wrong;
  }

 private:
  std::span<T> part(Bounds bounds) {
    return std::span(buffer_).subspan(bounds.begin, bounds.size());
  }

  Future<void> post_borrowing(std::span<T> in, std::span<T> out) {
    switch (trial_.collective) {
      case Collective::reduce_scatter: return comm_.reduce_scatter_into(in, out, trial_.op);
      case Collective::all_gather: return comm_.all_gather_into(in, out);
      case Collective::broadcast:
        if (!trial_.in_place) std::copy(in.begin(), in.end(), out.begin());
        return comm_.broadcast_into(out, trial_.root);
      case Collective::reduce: return comm_.reduce_into(in, out, trial_.root, trial_.op);
      case Collective::gather: return comm_.gather_into(in, out, trial_.root);
      case Collective::scatter: return comm_.scatter_into(in, out, trial_.root);
      case Collective::all_to_all: return comm_.all_to_all_into(in, out);
      case Collective::exclusive_scan: return comm_.exclusive_scan_into(in, out, trial_.op);
      case Collective::sendrecv:
        received_ = comm_.recv_into(out, (comm_.rank() + comm_.world() - 1) % comm_.world());
        return comm_.send_from(in, (comm_.rank() + 1) % comm_.world());
      case Collective::all_reduce_many: return comm_.all_reduce_many_into(pieces_, trial_.op);
      default: return comm_.all_reduce_into(in, out, trial_.op);
    }
  }

  Comm& comm_;
  Trial trial_;
  Layout layout_;
  std::size_t shift_ = 0;
  std::vector<T> buffer_;
  std::vector<std::span<T>> pieces_;
  // After the buffer, so that they give it back before it is freed.
  Future<void> borrowed_;
  Future<std::size_t> received_;
  Future<std::vector<T>> owned_;
};

}  // namespace

std::unique_ptr<Workload> make_workload(Comm& comm, const Trial& trial) {
  if (trial.collective == Collective::barrier) return std::make_unique<BarrierWorkload>(comm);
  if (trial.collective == Collective::split) return std::make_unique<SplitWorkload>(comm);
  return detail::visit_dtype(trial.type, [&]<class T>() -> std::unique_ptr<Workload> {
    return std::make_unique<ArrayWorkload<T>>(comm, trial);
  });
}

}  // namespace uvcoll::cli
