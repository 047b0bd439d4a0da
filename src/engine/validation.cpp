#include "engine/validation.hpp"

#include <fmt/format.h>

#include <cstdint>
#include <numeric>
#include <optional>
#include <uvcoll/errors.hpp>

#include "collectives/chunks.hpp"
#include "collectives/kernels/reduction.hpp"
#include "collectives/names.hpp"
#include "collectives/signature.hpp"

namespace uvcoll::detail {
namespace {

using CountList = std::span<const std::size_t>;

constexpr CallLists no_lists;

class Validator {
 public:
  Validator(const Call& call, int rank, int world)
      : call_(call),
        lists_(call.lists != nullptr ? *call.lists : no_lists),
        rank_(rank),
        world_(world) {}

  [[gnu::always_inline]] void check_collective() const {
    if (reduces(call_.kind)) check_op();
    if (has_root(call_.kind)) check_rank("the root");
    if (!call_.owning) {
      check_buffers();
    } else if (lists_.send_counts) {
      check_one_per_rank("parts", *lists_.send_counts);
    }
  }

  [[gnu::cold]] void check_message() const {
    if (call_.kind != Kind::recv_any)
      check_rank(call_.kind == Kind::send ? "the destination" : "the source");
    if (call_.tag < 0) refuse("the tag is {}, and may not be negative", call_.tag);
  }

 private:
  struct Named {
    std::string_view name;
    const void* data;
    std::size_t count;
  };

  template <class... Args>
  [[noreturn, gnu::cold]] void refuse(fmt::format_string<Args...> reason, Args... args) const {
    std::string_view suffix;
    if (!call_.owning) suffix = call_.kind == Kind::send ? "_from" : "_into";
    throw UsageError(fmt::format("{}{}: {}", name_of(call_.kind), suffix,
                                 fmt::vformat(reason, fmt::make_format_args(args...))));
  }

  void check_op() const {
    if (call_.op == Op::sum || call_.combiner != nullptr) return;
    if (!is_named(call_.op)) refuse("{} is not an Op", static_cast<int>(call_.op));
    if (is_complex(call_.element.type) && call_.op > Op::prod) {
      refuse("complex numbers take sum, mean and prod, not {}", name_of(call_.op));
    }
    const bool integer = is_integer(call_.element.type);
    if (integer ? call_.op == Op::mean : call_.op >= Op::bit_and) {
      refuse("{} is for {}, not {}", name_of(call_.op),
             integer ? "floating-point types" : "integers", name_of(call_.element.type));
    }
    if (call_.kind == Kind::exclusive_scan && call_.op == Op::mean) {
      refuse("mean has no identity to give rank 0");
    }
  }

  void check_rank(std::string_view role) const {
    if (call_.peer < 0 || call_.peer >= world_) {
      refuse("{} is {}, but the group has ranks 0 to {}", role, call_.peer, world_ - 1);
    }
  }

  void check_buffers() const {
    const std::size_t in = call_.in.count;
    const std::size_t out = call_.out.count;
    const bool off_root = call_.peer != rank_;
    switch (call_.kind) {
      case Kind::reduce:
        if (off_root && out == 0) return;
        [[fallthrough]];
      case Kind::all_reduce:
      case Kind::exclusive_scan:
      case Kind::inclusive_scan:
        if (in != out) refuse("in has {} elements and out has {}; they must be equal", in, out);
        if (call_.in.data != call_.out.data) check_apart("be the same range, or apart");
        return;
      case Kind::scatter:
      case Kind::reduce_scatter: check_scattering(call_.kind == Kind::scatter && off_root); return;
      case Kind::gather:
      case Kind::all_gather: check_gathering(call_.kind == Kind::gather && off_root); return;
      case Kind::all_to_all: check_exchange(); return;
      default: return;
    }
  }

  void check_scattering(bool in_is_unused) const {
    if (in_is_unused && lists_.send_counts && lists_.send_counts->empty()) return;
    check_chunk({"out", call_.out.data, call_.out.count}, {"in", call_.in.data, call_.in.count},
                in_is_unused, lists_.send_counts);
  }

  void check_gathering(bool out_is_unused) const {
    check_chunk({"in", call_.in.data, call_.in.count}, {"out", call_.out.data, call_.out.count},
                out_is_unused, lists_.recv_counts);
  }

  void check_exchange() const {
    if (lists_.send_counts) {
      const CountList sent = *lists_.send_counts;
      const CountList received = *lists_.recv_counts;
      check_total("send_counts", checked_total("send_counts", sent), "in", call_.in.count);
      check_total("recv_counts", checked_total("recv_counts", received), "out", call_.out.count);
      const auto self = static_cast<std::size_t>(rank_);
      if (sent[self] != received[self]) {
        refuse("this rank sends itself {} elements, but expects {}", sent[self], received[self]);
      }
    } else if (call_.in.count != call_.out.count ||
               call_.in.count % static_cast<std::size_t>(world_) != 0) {
      refuse("in has {} elements and out has {}; they must be the same multiple of the world, {}",
             call_.in.count, call_.out.count, world_);
    }
    check_apart("be apart");
  }

  void check_one_per_rank(std::string_view name, CountList counts) const {
    if (counts.size() != static_cast<std::size_t>(world_)) {
      refuse("{} has {} entries, but needs one for each of {} ranks", name, counts.size(), world_);
    }
  }

  [[nodiscard]] std::size_t checked_total(std::string_view name, CountList counts) const {
    check_one_per_rank(name, counts);
    std::size_t total = 0;
    for (const std::size_t count : counts) {
      if (__builtin_add_overflow(total, count, &total)) refuse("the sum of {} overflows", name);
    }
    return total;
  }

  void check_total(std::string_view name, std::size_t total, std::string_view buffer,
                   std::size_t count) const {
    if (total != count)
      refuse("{} add up to {}, but {} has {} elements", name, total, buffer, count);
  }

  void check_chunk(const Named& chunk, const Named& whole, bool whole_is_unused,
                   const std::optional<CountList>& counts) const {
    const bool whole_is_given = !whole_is_unused || whole.count != 0;
    Bounds own = Chunks(whole.count, world_)[rank_];
    if (counts) {
      const std::size_t total = checked_total("counts", *counts);
      if (whole_is_given) check_total("counts", total, whole.name, whole.count);
      own.begin = std::reduce(counts->begin(), counts->begin() + rank_);
      own.end = own.begin + (*counts)[static_cast<std::size_t>(rank_)];
    } else if (!whole_is_given) {
      return;
    }
    if (chunk.count != own.size()) {
      refuse("{} has {} elements, but the chunk of rank {} has {}", chunk.name, chunk.count, rank_,
             own.size());
    }
    if (address(chunk.data) != address(whole.data) + (own.begin * call_.element.bytes)) {
      check_apart("be apart, or one exactly this rank's chunk of the other");
    }
  }

  void check_apart(std::string_view allowed) const {
    const std::uintptr_t in = address(call_.in.data);
    const std::uintptr_t out = address(call_.out.data);
    if (std::max(in, out) < std::min(in + (call_.in.count * call_.element.bytes),
                                     out + (call_.out.count * call_.element.bytes))) {
      if (lists_.in_stride.has_gaps() || lists_.out_stride.has_gaps()) return;  // One is copied.
      refuse("in and out overlap; they must {}", allowed);
    }
  }

  static std::uintptr_t address(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

  const Call& call_;
  const CallLists& lists_;
  int rank_;
  int world_;
};

}  // namespace

void validate_collective(const Call& call, int rank, int world) {
  Validator(call, rank, world).check_collective();
}

void validate_message(const Call& call, int rank, int world) {
  Validator(call, rank, world).check_message();
}

}  // namespace uvcoll::detail
