#pragma once

// How the templates in comm.hpp describe a call to the compiled library.

#include <cstddef>
#include <cstdint>
#include <optional>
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
  inclusive_scan,
  split,
  close,
  send,
  recv,
  recv_any,
};

/// A plain value that is no `Number`: only its size is known.
inline constexpr DType opaque_type{12};
/// Whichever type the sender's `Array` has.
inline constexpr DType senders_type{13};
/// `std::complex`, where an `Op` reduces it. Other calls take it for a plain value.
inline constexpr DType complex64_type{14};
inline constexpr DType complex128_type{15};
/// For bindings: `bool`, which only moves; and whichever element the sender has, a number or not.
inline constexpr DType bool_type{16};
inline constexpr DType any_type{17};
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

/// Memory of which only the first `block` of every `step` bytes count; all of it, if they are
/// equal.
struct Stride {
  friend bool operator==(const Stride&, const Stride&) = default;
  [[nodiscard]] bool has_gaps() const noexcept { return step != block; }

  std::size_t step = 0;
  std::size_t block = 0;
};

/// The caller's own reduction.
class Combiner {
 public:
  /// out[i] = f(left[i], right[i]). The pointers may be misaligned, and `out` may be an input.
  virtual void combine(std::byte* out, const std::byte* left, const std::byte* right,
                       std::size_t count) = 0;
  /// Writes what stands for the reduction of no values.
  virtual void fill_blank(std::byte* out, std::size_t count) = 0;

 protected:
  ~Combiner() = default;
};

/// The parts of a `Call` that only some have. The library copies them before the call returns.
struct CallLists {
  std::optional<std::span<const std::size_t>> send_counts{};
  std::optional<std::span<const std::size_t>> recv_counts{};
  std::optional<std::span<const std::size_t>> shape{};
  std::span<const std::span<std::byte>> pieces{};
  Stride in_stride{};
  Stride out_stride{};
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
  bool owning = false;  // Its storage holds the input, and makes room for the result.
  Combiner* combiner = nullptr;
  const CallLists* lists = nullptr;
};

/// What an owning call needs room for, once it knows.
struct Extent {
  Element element{};
  std::size_t count = 0;
  std::span<const std::size_t> shape{};
  std::span<const std::size_t> parts{};  // The count from each sender.
  int source = 0;                        // Of a message.
};

/// Holds what a call keeps alive: its function, and if it is owning its input and then its result.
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

}  // namespace uvcoll::detail

#pragma GCC visibility pop
