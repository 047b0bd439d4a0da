#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <uvcoll/array.hpp>
#include <uvcoll/bounds.hpp>
#include <uvcoll/detail/arguments.hpp>
#include <uvcoll/detail/call.hpp>
#include <uvcoll/detail/export.hpp>
#include <uvcoll/detail/piece_list.hpp>
#include <uvcoll/detail/results.hpp>
#include <uvcoll/future.hpp>
#include <uvcoll/message.hpp>
#include <uvcoll/strided.hpp>
#include <uvcoll/types.hpp>
#include <vector>

#pragma GCC visibility push(hidden)

namespace uvcoll {

namespace detail {
class GroupHandle;
}  // namespace detail

/// One rank's place in a group of ranks.
///
/// Every call returns a future at once. All ranks post a group's collectives in the same order,
/// and they complete in that order. Any thread may post or wait.
class UVCOLL_PUBLIC Comm {
 public:
  explicit Comm(std::unique_ptr<detail::GroupHandle> handle) noexcept;
  Comm(Comm&& other) noexcept;
  Comm& operator=(Comm&& other) noexcept;
  /// Closes the group, and logs any error. Never waits on a peer during unwinding or `exit`.
  ~Comm();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int world() const;
  /// This process's rank when the job began, before any `regroup`.
  [[nodiscard]] int origin() const;
  /// Whether `uvcoll run --replace` has started this process in the place of a lost one.
  [[nodiscard]] bool is_replacement() const;
  /// This rank's chunk of `n` elements, as `chunk_bounds` cuts them.
  [[nodiscard]] Bounds chunk(std::size_t n) const;
  /// The payload that this group's calls have sent from this rank, once per receiver.
  [[nodiscard]] std::uint64_t bytes_sent() const;

  /// Memory that the job's other ranks on this host can read where it lies, which spares borrowing
  /// collectives a copy. Any thread may allocate, and no other rank takes part. The pointer stays
  /// valid for the life of the process, and an allocation until it is freed.
  [[nodiscard]] std::pmr::memory_resource* memory();

  /// `op_timeout` for the calls that this rank posts to this group from now on; zero for no limit.
  void set_timeout(std::chrono::milliseconds limit);

  // Owning calls. `x` is a plain value, a `std::array`, a `std::vector` or an `Array`, and they
  // yield the like. To pass a braced list, name its element type `T`.
  //
  // In every reduction `op` is an `Op`, which works elementwise, or a function `T(T, T)` on whole
  // values. That must be associative and commutative, may run on any thread, and must not call
  // uvcoll, but for `abort`.

  /// The reduction of every rank's `x`.
  template <class T = void, class F = Op, detail::Reducible<T, F> X = detail::FirstReading<T>>
  Future<detail::Owned<X, T>> all_reduce(X x, F op = Op::sum) {
    return post_owning({.kind = Kind::all_reduce}, detail::own<T>(std::move(x)), std::move(op));
  }

  /// The reduction on the root. Elsewhere it is empty, or for a single value `T{}`.
  template <class T = void, class F = Op, detail::Reducible<T, F> X = detail::Braced<T>>
  Future<detail::Owned<X, T>> reduce(X x, int root, F op = Op::sum) {
    return post_owning({.kind = Kind::reduce, .peer = root}, detail::own<T>(std::move(x)),
                       std::move(op));
  }

  /// Chunk `rank()` of the reduction, as `chunk_bounds` cuts it.
  template <class T = void, class F = Op, detail::Joinable<T> X = detail::Braced<T>>
    requires detail::ReducesOwned<F, detail::ChunkOf<X, T>>
  Future<detail::ChunkOf<X, T>> reduce_scatter(X x, F op = Op::sum) {
    return post_owning({.kind = Kind::reduce_scatter},
                       detail::divisible(detail::own<T>(std::move(x))), std::move(op));
  }

  /// The reduction over this rank and the lower ones, in rank order.
  template <class T = void, class F = Op, detail::Reducible<T, F> X = detail::Braced<T>>
  Future<detail::Owned<X, T>> inclusive_scan(X x, F op = Op::sum) {
    return post_owning({.kind = Kind::inclusive_scan}, detail::own<T>(std::move(x)), std::move(op));
  }

  /// The same over the lower ranks alone. Rank 0 gets the identity, which `mean` lacks, or with a
  /// function `T{}`.
  template <class T = void, class F = Op, detail::Reducible<T, F> X = detail::Braced<T>>
  Future<detail::Owned<X, T>> exclusive_scan(X x, F op = Op::sum) {
    return post_owning({.kind = Kind::exclusive_scan}, detail::own<T>(std::move(x)), std::move(op));
  }

  /// Every rank's `x`, joined in rank order. Lengths may differ.
  template <class T = void, detail::Joinable<T> X = detail::FirstReading<T>>
  Future<detail::JoinedOf<X, T>> all_gather(X x) {
    return post_owning({.kind = Kind::all_gather}, detail::joinable(detail::own<T>(std::move(x))));
  }

  /// The same on the root, and nothing elsewhere.
  template <class T = void, detail::Joinable<T> X = detail::Braced<T>>
  Future<detail::JoinedOf<X, T>> gather(X x, int root) {
    return post_owning({.kind = Kind::gather, .peer = root},
                       detail::joinable(detail::own<T>(std::move(x))));
  }

  /// The root's `x`, which may be a `std::string`. The others' is ignored.
  template <class T = void, detail::Data<T> X = detail::FirstReading<T>>
  Future<detail::Owned<X, T>> broadcast(X x, int root) {
    return post_owning({.kind = Kind::broadcast, .peer = root}, detail::own<T>(std::move(x)));
  }

  /// Chunk `rank()` of the root's `x`.
  template <class T = void, detail::Joinable<T> X = detail::Braced<T>>
  Future<detail::ChunkOf<X, T>> scatter(X x, int root) {
    return post_owning({.kind = Kind::scatter, .peer = root},
                       detail::divisible(detail::own<T>(std::move(x))));
  }

  /// Sends `parts[r]` to rank r, and yields what each rank sent here. Lengths may differ.
  template <detail::Ownable T>
  Future<std::vector<std::vector<T>>> all_to_all(std::vector<std::vector<T>> parts) {
    auto storage = std::make_unique<detail::PartsResult<T>>(std::move(parts));
    const detail::CallLists lists{.send_counts = storage->counts};
    const Call call{.kind = Kind::all_to_all,
                    .element = detail::element_of<T>(),
                    .in = {storage->in.data(), storage->in.size()},
                    .owning = true};
    return post<std::vector<std::vector<T>>>(call.with(lists), std::move(storage));
  }

  /// `x` may be a `std::string` too.
  template <class T = void, detail::Data<T> X = detail::Braced<T>>
  Future<void> send(X x, int dst, int tag = 0) {
    return post_owning<detail::Owned<X, T>, void>({.kind = Kind::send, .peer = dst, .tag = tag},
                                                  detail::own<T>(std::move(x)));
  }

  /// The next message from `src` with this tag, which must hold `T`; if none is named, numbers.
  template <class T = void>
    requires detail::Data<detail::Braced<T>, T>
  Future<detail::Braced<T>> recv(int src, int tag = 0) {
    return post_owning({.kind = Kind::recv, .peer = src, .tag = tag}, detail::Braced<T>());
  }

  /// The same for a message of exactly one value, or one `std::string`.
  template <class T>
    requires Plain<T> || std::same_as<T, std::string>
  Future<T> recv_value(int src, int tag = 0) {
    return post_owning({.kind = Kind::recv, .peer = src, .tag = tag}, detail::blank<T>());
  }

  /// The next message with this tag from any rank. Senders take turns. It waits with no timeout,
  /// unless `set_timeout` gave one, for as long as another rank can send.
  template <detail::Ownable T>
  Future<Message<T>> recv_any(int tag = 0) {
    return post<Message<T>>(
        {.kind = Kind::recv_any, .element = detail::element_of<T>(), .tag = tag, .owning = true},
        std::make_unique<detail::MessageResult<T>>());
  }

  // With `T` named, these three take a braced list for a single value where that fits better.

  template <Plain T, detail::Reduces<T> F = Op>
  Future<detail::SecondReading<T>> all_reduce(detail::SecondReading<T> x, F op = Op::sum) {
    return post_owning({.kind = Kind::all_reduce}, std::move(x), std::move(op));
  }

  template <detail::Ownable T>
  Future<std::vector<T>> all_gather(detail::SecondReading<T> x) {
    return post_owning({.kind = Kind::all_gather}, detail::joinable(std::move(x)));
  }

  template <Plain T>
  Future<detail::SecondReading<T>> broadcast(detail::SecondReading<T> x, int root) {
    return post_owning({.kind = Kind::broadcast, .peer = root}, std::move(x));
  }

  // Borrowing calls. They use the caller's memory until their future is ready or gone: a value, a
  // contiguous range, or a `strided` part of one.

  /// `in` and `out` are equally long, and may be the same.
  template <detail::Borrowable In, detail::WritableLike<In> Out, detail::ReducesIn<In> F = Op>
  Future<void> all_reduce_into(In&& in, Out&& out, F op = Op::sum) {
    return post_borrowing({.kind = Kind::all_reduce}, in, out, std::move(op));
  }

  /// All-reduces every buffer of a list in place, as one call with the bits of their concatenation.
  template <detail::BufferList List, detail::ReducesIn<std::ranges::range_reference_t<List>> F = Op>
  Future<void> all_reduce_many_into(List&& buffers, F op = Op::sum) {
    using T = detail::ValueOf<std::ranges::range_reference_t<List>>;
    detail::PieceList pieces(handle());
    for (auto&& buffer : buffers) {
      const auto memory = detail::memory_of(buffer);
      pieces.add(memory.data, memory.count * sizeof(T));
    }
    Call call{.kind = Kind::all_reduce};
    auto storage = detail::apply_op<T, detail::Storage>(call, std::move(op));
    return post<void, T, F>(call.with({.pieces = pieces.all()}), std::move(storage));
  }

  /// As `all_reduce_into`, for the root alone. The others' `out` is untouched, and may be empty.
  template <detail::Borrowable In, detail::WritableLike<In> Out, detail::ReducesIn<In> F = Op>
  Future<void> reduce_into(In&& in, Out&& out, int root, F op = Op::sum) {
    return post_borrowing({.kind = Kind::reduce, .peer = root}, in, out, std::move(op));
  }

  /// `out` is as long as this rank's chunk of `in`, and may be that chunk.
  template <detail::Borrowable In, detail::WritableLike<In> Out, detail::ReducesIn<In> F = Op>
  Future<void> reduce_scatter_into(In&& in, Out&& out, F op = Op::sum) {
    return post_borrowing({.kind = Kind::reduce_scatter}, in, out, std::move(op));
  }

  /// The same, with chunk r of `counts[r]` elements.
  template <detail::Borrowable In, detail::WritableLike<In> Out, detail::ReducesIn<In> F = Op>
  Future<void> reduce_scatter_into(In&& in, detail::Counts counts, Out&& out, F op = Op::sum) {
    return post_borrowing(Call{Kind::reduce_scatter}.with({.send_counts = counts}), in, out,
                          std::move(op));
  }

  /// `in` and `out` are equally long, and may be the same.
  template <detail::Borrowable In, detail::WritableLike<In> Out, detail::ReducesIn<In> F = Op>
  Future<void> inclusive_scan_into(In&& in, Out&& out, F op = Op::sum) {
    return post_borrowing({.kind = Kind::inclusive_scan}, in, out, std::move(op));
  }

  template <detail::Borrowable In, detail::WritableLike<In> Out, detail::ReducesIn<In> F = Op>
  Future<void> exclusive_scan_into(In&& in, Out&& out, F op = Op::sum) {
    return post_borrowing({.kind = Kind::exclusive_scan}, in, out, std::move(op));
  }

  /// `in` is as long as this rank's chunk of `out`, and may be that chunk.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> all_gather_into(In&& in, Out&& out) {
    return post_borrowing({.kind = Kind::all_gather}, in, out);
  }

  /// The same, with chunk r of `counts[r]` elements.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> all_gather_into(In&& in, Out&& out, detail::Counts counts) {
    return post_borrowing(Call{Kind::all_gather}.with({.recv_counts = counts}), in, out);
  }

  /// As `all_gather_into`, for the root alone. The others' `out` is untouched, and may be empty.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> gather_into(In&& in, Out&& out, int root) {
    return post_borrowing({.kind = Kind::gather, .peer = root}, in, out);
  }

  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> gather_into(In&& in, Out&& out, detail::Counts counts, int root) {
    return post_borrowing(Call{.kind = Kind::gather, .peer = root}.with({.recv_counts = counts}),
                          in, out);
  }

  /// `buffer` is equally long on all ranks.
  template <detail::Writable Buffer>
  Future<void> broadcast_into(Buffer&& buffer, int root) {
    return post_borrowing({.kind = Kind::broadcast, .peer = root}, buffer, buffer);
  }

  /// `out` is as long as this rank's chunk of `in`, and may be that chunk. Only the root's `in` is
  /// read; the others' may be empty.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> scatter_into(In&& in, Out&& out, int root) {
    return post_borrowing({.kind = Kind::scatter, .peer = root}, in, out);
  }

  /// The same, with chunk r of `counts[r]` elements. Off the root, `counts` may be empty too.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> scatter_into(In&& in, detail::Counts counts, Out&& out, int root) {
    return post_borrowing(Call{.kind = Kind::scatter, .peer = root}.with({.send_counts = counts}),
                          in, out);
  }

  /// `in` and `out` each hold `world()` equal parts.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> all_to_all_into(In&& in, Out&& out) {
    return post_borrowing({.kind = Kind::all_to_all}, in, out);
  }

  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> all_to_all_into(In&& in, detail::Counts send_counts, Out&& out,
                               detail::Counts recv_counts) {
    return post_borrowing(
        Call{Kind::all_to_all}.with({.send_counts = send_counts, .recv_counts = recv_counts}), in,
        out);
  }

  template <detail::Borrowable In>
  Future<void> send_from(In&& in, int dst, int tag = 0) {
    const std::span<detail::ValueOf<In>> none;
    return post_borrowing({.kind = Kind::send, .peer = dst, .tag = tag}, in, none);
  }

  /// Yields the number of elements received. `out` is at least as long as the message.
  template <detail::Writable Out>
  Future<std::size_t> recv_into(Out&& out, int src, int tag = 0) {
    const std::span<detail::ValueOf<Out>> none;
    return post_borrowing<std::size_t>({.kind = Kind::recv, .peer = src, .tag = tag}, none, out);
  }

  template <detail::Writable Out>
  Future<Received> recv_any_into(Out&& out, int tag = 0) {
    const std::span<detail::ValueOf<Out>> none;
    return post_borrowing<Received>({.kind = Kind::recv_any, .tag = tag}, none, out);
  }

  // The group itself.

  /// Completes once every rank has arrived.
  Future<void> barrier();

  /// A group of the ranks that pass this `color`, ordered by `key` and then by rank.
  Future<Comm> split(int color, int key);

  /// Completes once what was posted has finished and every rank has closed. It fails unmatched
  /// receives, and checks that the ranks made the same calls.
  Future<void> close();

  /// Fails the job at once: every rank's calls get a `PeerError` with this rank and `reason`. When
  /// it returns, the library is done with this rank's borrowed memory. Any thread may call it, and
  /// so may a reduction function, where it takes effect when that returns; a signal handler may
  /// not.
  void abort(std::string_view reason) noexcept;

  /// Under `Options::survive`, after the job has failed: a new job of the ranks that are left, in
  /// their old order. Each calls it once, on any of its groups, and all that get a group get the
  /// same members. With `Progress::caller` or `Options::loop`, the call itself waits for them.
  Future<Comm> regroup();

  /// Advances calls and runs continuations without waiting, for `Progress::caller`.
  void poll();

 private:
  friend detail::GroupHandle;

  using Call = detail::Call;
  using Kind = detail::Kind;

  [[nodiscard]] detail::GroupHandle& handle() const;
  detail::Pending submit(const Call& call, std::unique_ptr<detail::Storage> storage);
  /// For an `Op` on `std::array`s, each of `numbers` numbers.
  detail::Pending submit_elementwise(Call call, std::size_t numbers,
                                     std::unique_ptr<detail::Storage> storage);
  detail::Pending submit_array(Call call, Array x);

  /// Yields an `R`, from a call that applies an `F` to values of type `T`.
  template <class R = void, class T = std::byte, class F = detail::NoOp>
  UVCOLL_HIDDEN Future<R> post(const Call& call,
                               std::unique_ptr<detail::Storage> storage = nullptr) {
    using Inner = typename detail::Scalar<T>::type;
    if constexpr (std::same_as<T, Inner> || std::same_as<F, detail::NoOp> ||
                  detail::Combines<F, T>) {
      return detail::Access::make<Future<R>>(submit(call, std::move(storage)));
    } else {
      constexpr std::size_t numbers = sizeof(T) / sizeof(Inner);  // NOLINT(*-sizeof-*)
      return detail::Access::make<Future<R>>(submit_elementwise(call, numbers, std::move(storage)));
    }
  }

  template <class Held, class R = Held, class F = detail::NoOp>
  UVCOLL_HIDDEN Future<R> post_owning(Call call, Held x, F op = {}) {
    call.owning = true;
    if constexpr (std::same_as<Held, Array>) {
      if constexpr (!std::same_as<F, detail::NoOp>) call.op = op;
      return detail::Access::make<Future<R>>(submit_array(call, std::move(x)));
    } else {
      using T = std::conditional_t<Plain<Held>, Held, detail::ValueOf<Held>>;
      auto storage =
          detail::apply_op<T, detail::OwnedResult<Held>>(call, std::move(op), std::move(x));
      storage->describe(call);
      return post<R, T, F>(call, std::move(storage));
    }
  }

  template <class R = void, class In, class Out, class F = detail::NoOp>
  UVCOLL_HIDDEN Future<R> post_borrowing(Call call, In& in, Out& out, F op = {}) {
    using T = detail::ValueOf<In>;
    auto storage = detail::apply_op<T, detail::Storage>(call, std::move(op));
    const auto source = detail::memory_of(in);
    const auto target = detail::memory_of(out);
    call.in = {source.data, source.count};
    call.out = {target.data, target.count};
    if constexpr (detail::AnyStrided<In> || detail::AnyStrided<Out>) {
      detail::CallLists lists = call.lists != nullptr ? *call.lists : detail::CallLists();
      lists.in_stride = detail::stride_of(in);
      lists.out_stride = detail::stride_of(out);
      return post<R, T, F>(call.with(lists), std::move(storage));
    } else {
      return post<R, T, F>(call, std::move(storage));
    }
  }

  std::unique_ptr<detail::GroupHandle> handle_;
};

}  // namespace uvcoll

#pragma GCC visibility pop
