#pragma once

// How the templates in comm.hpp describe a call to the compiled library.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <span>
#include <uvcoll/types.hpp>

#pragma GCC visibility push(hidden)

namespace uvcoll::detail {

enum class Kind : std::uint8_t {
  all_reduce,
  reduce_scatter,
  all_gather,
  broadcast,
  barrier,
  reduce,
  gather,
  scatter,
  all_to_all,
  exclusive_scan,
  split,
  close,
  send,
  recv,
};

/// A plain value that is no `Number`: only its size is known.
inline constexpr DType opaque_type{12};
/// Whichever type the sender's `Array` has.
inline constexpr DType senders_type{13};
/// The caller's own function, as a `Combiner`.
inline constexpr Op custom_op{8};

struct Element {
  std::uint32_t bytes = 1;
  DType type = opaque_type;

  friend bool operator==(const Element&, const Element&) = default;
};

template <class T>
constexpr Element element_of() {
  if constexpr (Number<T>) {
    return {sizeof(T), dtype_of<T>};
  } else {
    return {sizeof(T), opaque_type};
  }
}

inline Element element_of(DType type) { return {static_cast<std::uint32_t>(size_of(type)), type}; }

template <class Pointer>
struct Memory {
  Pointer data = nullptr;
  std::size_t count = 0;
};

/// The caller's own reduction.
class Combiner {
 public:
  /// out[i] = f(left[i], right[i]). The pointers may be misaligned, and `out` may be an input.
  virtual void combine(std::byte* out, const std::byte* left, const std::byte* right,
                       std::size_t count) = 0;

 protected:
  ~Combiner() = default;
};

/// The parts of a `Call` that only some have. The library copies them before the call returns.
struct CallLists {
  std::optional<std::span<const std::size_t>> send_counts{};
  std::optional<std::span<const std::size_t>> recv_counts{};
  std::optional<std::span<const std::size_t>> shape{};
  std::span<const std::span<std::byte>> pieces{};
};

/// The one description of a call, from `Comm` down to its plan.
struct Call {
  /// `given` must outlive the result, as a temporary does within one expression.
  [[nodiscard]] Call with(const CallLists& given) const noexcept {
    Call call = *this;
    call.lists = &given;
    return call;
  }

  Kind kind = Kind::barrier;
  Element element{};
  Memory<const void*> in{};
  Memory<void*> out{};
  Op op = Op::sum;
  int peer = 0;  // The root, the destination or the source.
  int tag = 0;
  Combiner* combiner = nullptr;
  const CallLists* lists = nullptr;
};

/// What an owning call needs room for, once it knows.
struct Extent {
  Element element{};
  std::size_t count = 0;
  std::span<const std::size_t> shape{};
  std::span<const std::size_t> parts{};  // The count from each sender.
};

/// Holds an owning call's input, and then its result.
class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  /// Makes room for a result. Calls that work in place never ask.
  virtual void* allocate(const Extent& /*extent*/) { return nullptr; }
};

template <class T>
class Result : public Storage {
 public:
  virtual T take() = 0;
};

/// One count for each rank, from a contiguous range of `std::size_t` or a braced list.
struct Counts : std::span<const std::size_t> {
  using span::span;
  Counts(std::span<const std::size_t> counts) : span(counts) {}  // NOLINT(*-explicit-*)
  Counts(std::initializer_list<std::size_t> counts) : span(counts.begin(), counts.size()) {}
};

template <class Range>
using ValueOf = std::ranges::range_value_t<Range>;

/// A container by name, or a span. It has a name of its own for the compiler's message.
template <class Range>
concept NotATemporary = std::ranges::borrowed_range<Range>;

/// Contiguous plain values that outlive the call.
template <class Range>
concept Borrowable = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                     NotATemporary<Range> && Plain<ValueOf<Range>>;

template <class Range>
concept Writable = Borrowable<Range> && std::ranges::output_range<Range, ValueOf<Range>>;

template <class Out, class In>
concept WritableLike = Writable<Out> && std::same_as<ValueOf<Out>, ValueOf<In>>;

template <class Range>
concept BorrowableNumbers = Borrowable<Range> && Number<ValueOf<Range>>;

/// What an owning call's vector may hold; `std::vector<bool>` has no array of elements.
template <class T>
concept Ownable = Plain<T> && !std::same_as<T, bool>;

// Hidden copies. Unoptimised, a call of the originals emits a "unique" symbol, and a plugin with
// one is never unloaded. For the same reason, these headers make spans from a pointer and a size.
inline constexpr decltype(std::ranges::data) range_data{};
inline constexpr decltype(std::ranges::size) range_size{};

template <class Range>
Memory<const void*> input(Range& range) {
  return {range_data(range), range_size(range)};
}

template <class Range>
Memory<void*> output(Range& range) {
  return {range_data(range), range_size(range)};
}

template <class In, class Out>
Call borrowing(Kind kind, In& in, Out& out, Op op = Op::sum, int root = 0) {
  return {kind, element_of<ValueOf<In>>(), input(in), output(out), op, root};
}

}  // namespace uvcoll::detail

#pragma GCC visibility pop
