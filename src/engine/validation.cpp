#include "engine/validation.hpp"

#include <fmt/format.h>

#include <cstdint>
#include <numeric>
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
  Validator(const Call& call, bool owns, int rank, int world)
      : call_(call),
        owns_(owns),
        lists_(call.lists != nullptr ? *call.lists : no_lists),
        rank_(rank),
        world_(world) {}

  void check() const {
    if (reduces(call_.kind)) check_op();
    if (has_root(call_.kind)) check_rank("the root");
    if (is_message(call_.kind)) {
      check_rank(call_.kind == Kind::send ? "the destination" : "the source");
      if (call_.tag < 0) refuse("the tag is {}, and may not be negative", call_.tag);
    } else if (!owns_) {
      check_buffers();
    } else if (lists_.send_counts) {
      check_one_per_rank("parts", *lists_.send_counts);
    }
  }

 private:
  template <class... Args>
  [[noreturn, gnu::cold]] void refuse(fmt::format_string<Args...> reason, Args... args) const {
    std::string_view suffix;
    if (!owns_) suffix = call_.kind == Kind::send ? "_from" : "_into";
    throw UsageError(fmt::format("{}{}: {}", name_of(call_.kind), suffix,
                                 fmt::vformat(reason, fmt::make_format_args(args...))));
  }

  void check_op() const {
    if (call_.combiner != nullptr) return;
    if (!is_named(call_.op)) refuse("{} is not an Op", static_cast<int>(call_.op));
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
        if (in != out) refuse("in has {} elements and out has {}; they must be equal", in, out);
        if (call_.in.data != call_.out.data) check_apart("be the same range, or apart");
        return;
      case Kind::scatter:
        if (off_root && in == 0) return;
        [[fallthrough]];
      case Kind::reduce_scatter:
        check_chunk("out", call_.out.data, out, call_.in.data, Chunks(in, world_)[rank_]);
        return;
      case Kind::gather:
      case Kind::all_gather: check_gathering(call_.kind == Kind::gather && off_root); return;
      case Kind::all_to_all: check_exchange(); return;
      default: return;
    }
  }

  void check_gathering(bool out_is_unused) const {
    const bool out_is_given = !out_is_unused || call_.out.count != 0;
    Bounds own = Chunks(call_.out.count, world_)[rank_];
    if (lists_.recv_counts) {
      const CountList counts = *lists_.recv_counts;
      const std::size_t total = checked_total("counts", counts);
      if (out_is_given) check_total("counts", total, "out", call_.out.count);
      own.begin = std::reduce(counts.begin(), counts.begin() + rank_);
      own.end = own.begin + counts[static_cast<std::size_t>(rank_)];
    } else if (!out_is_given) {
      return;
    }
    check_chunk("in", call_.in.data, call_.in.count, call_.out.data, own);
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

  void check_chunk(std::string_view name, const void* chunk, std::size_t count, const void* whole,
                   Bounds own) const {
    if (count != own.size()) {
      refuse("{} has {} elements, but the chunk of rank {} has {}", name, count, rank_, own.size());
    }
    if (address(chunk) != address(whole) + (own.begin * call_.element.bytes)) {
      check_apart("be apart, or one exactly this rank's chunk of the other");
    }
  }

  void check_apart(std::string_view allowed) const {
    const std::uintptr_t in = address(call_.in.data);
    const std::uintptr_t out = address(call_.out.data);
    if (std::max(in, out) < std::min(in + (call_.in.count * call_.element.bytes),
                                     out + (call_.out.count * call_.element.bytes))) {
      refuse("in and out overlap; they must {}", allowed);
    }
  }

  static std::uintptr_t address(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

  const Call& call_;
  bool owns_;
  const CallLists& lists_;
  int rank_;
  int world_;
};

}  // namespace

void validate(const Call& call, bool owns, int rank, int world) {
  Validator(call, owns, rank, world).check();
}

}  // namespace uvcoll::detail
