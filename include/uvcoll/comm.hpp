#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>
#include <uvcoll/array.hpp>
#include <uvcoll/bounds.hpp>
#include <uvcoll/detail/call.hpp>
#include <uvcoll/detail/export.hpp>
#include <uvcoll/detail/results.hpp>
#include <uvcoll/future.hpp>
#include <uvcoll/types.hpp>
#include <vector>

#pragma GCC visibility push(hidden)

namespace uvcoll {

namespace detail {
class GroupHandle;

template <class F, class T>
concept Combines = std::is_invocable_r_v<T, F&, const T&, const T&>;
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
  /// This rank's chunk of `n` elements, as `chunk_bounds` cuts them.
  [[nodiscard]] Bounds chunk(std::size_t n) const;
  /// The payload that this group's calls have sent from this rank, once per receiver.
  [[nodiscard]] std::uint64_t bytes_sent() const;

  /// Memory that the job's other ranks on this host can read where it lies, which spares borrowing
  /// collectives a copy. Any thread may allocate, and no other rank takes part. The pointer stays
  /// valid for the life of the process, and an allocation until it is freed.
  [[nodiscard]] std::pmr::memory_resource* memory();

  // Owning calls: they take a vector and yield a new one.

  /// The elementwise reduction of every rank's `x`.
  template <Number T>
  Future<std::vector<T>> all_reduce(std::vector<T> x, Op op = Op::sum) {
    return post_vector({.kind = Kind::all_reduce, .op = op}, std::move(x));
  }

  template <Number T>
  Future<T> all_reduce(T x, Op op = Op::sum) {
    return post_value({.kind = Kind::all_reduce, .op = op},
                      std::make_unique<detail::ValueResult<T>>(x));
  }

  /// Reduces with `combine(T, T) -> T`, which must be associative and commutative. It may run on
  /// any thread, and must not call uvcoll, but for `abort`.
  template <detail::Ownable T, detail::Combines<T> F>
  Future<std::vector<T>> all_reduce(std::vector<T> x, F combine) {
    auto storage = std::make_unique<detail::Combining<detail::VectorResult<T>, T, F>>(
        std::move(x), std::move(combine));
    const detail::Call call = combining<T>(storage.get(), storage->in);
    return post<std::vector<T>>(call, std::move(storage));
  }

  template <Plain T, detail::Combines<T> F>
  Future<T> all_reduce(T x, F combine) {
    auto storage =
        std::make_unique<detail::Combining<detail::ValueResult<T>, T, F>>(x, std::move(combine));
    const detail::Call call = combining<T>(storage.get(), std::span(&storage->value, 1));
    return post<T>(call, std::move(storage));
  }

  /// Chunk `rank()` of the reduction, as `chunk_bounds` cuts it.
  template <Number T>
  Future<std::vector<T>> reduce_scatter(std::vector<T> x, Op op = Op::sum) {
    return post_vector({.kind = Kind::reduce_scatter, .op = op}, std::move(x));
  }

  /// Every rank's `x`, joined in rank order. Lengths may differ.
  template <detail::Ownable T>
  Future<std::vector<T>> all_gather(std::vector<T> x) {
    return post_vector({.kind = Kind::all_gather}, std::move(x));
  }

  template <detail::Ownable T>
  Future<std::vector<T>> all_gather(T x) {
    return all_gather(std::vector<T>(1, x));
  }

  /// The root's `x`. The others' is ignored.
  template <detail::Ownable T>
  Future<std::vector<T>> broadcast(std::vector<T> x, int root) {
    return post_vector({.kind = Kind::broadcast, .peer = root}, std::move(x));
  }

  template <Plain T>
  Future<T> broadcast(T x, int root) {
    return post_value({.kind = Kind::broadcast, .peer = root},
                      std::make_unique<detail::ValueResult<T>>(x));
  }

  /// The reduction on the root, and nothing elsewhere.
  template <Number T>
  Future<std::vector<T>> reduce(std::vector<T> x, int root, Op op = Op::sum) {
    return post_vector({.kind = Kind::reduce, .op = op, .peer = root}, std::move(x));
  }

  /// Every rank's `x` joined on the root, and nothing elsewhere. Lengths may differ.
  template <detail::Ownable T>
  Future<std::vector<T>> gather(std::vector<T> x, int root) {
    return post_vector({.kind = Kind::gather, .peer = root}, std::move(x));
  }

  /// Chunk `rank()` of the root's `x`.
  template <detail::Ownable T>
  Future<std::vector<T>> scatter(std::vector<T> x, int root) {
    return post_vector({.kind = Kind::scatter, .peer = root}, std::move(x));
  }

  /// Sends `parts[r]` to rank r, and yields what each rank sent here. Lengths may differ.
  template <detail::Ownable T>
  Future<std::vector<std::vector<T>>> all_to_all(std::vector<std::vector<T>> parts) {
    auto storage = std::make_unique<detail::PartsResult<T>>();
    for (auto& part : parts) {
      storage->counts.push_back(part.size());
      storage->in.insert(storage->in.end(), part.begin(), part.end());
      part = std::vector<T>();  // Or the input would be held twice.
    }
    const detail::CallLists lists{.send_counts = storage->counts};
    const detail::Call call{Kind::all_to_all, detail::element_of<T>(), detail::input(storage->in)};
    return post<std::vector<std::vector<T>>>(call.with(lists), std::move(storage));
  }

  /// The reduction over the lower ranks; the op's identity on rank 0. `mean` has none.
  template <Number T>
  Future<std::vector<T>> exclusive_scan(std::vector<T> x, Op op = Op::sum) {
    return post_vector({.kind = Kind::exclusive_scan, .op = op}, std::move(x));
  }

  template <detail::Ownable T>
  Future<void> send(std::vector<T> x, int dst, int tag = 0) {
    return post_vector<T, void>({.kind = Kind::send, .peer = dst, .tag = tag}, std::move(x));
  }

  /// The next message from `src` with this tag, which must hold `T`.
  template <detail::Ownable T>
  Future<std::vector<T>> recv(int src, int tag = 0) {
    return post_vector({.kind = Kind::recv, .peer = src, .tag = tag}, std::vector<T>());
  }

  // The same for arrays. `reduce_scatter` and `all_gather` yield flat ones.

  Future<Array> all_reduce(Array x, Op op = Op::sum);
  Future<Array> reduce_scatter(Array x, Op op = Op::sum);
  Future<Array> all_gather(Array x);
  Future<Array> broadcast(Array x, int root);
  Future<void> send(Array x, int dst, int tag = 0);
  Future<Array> recv(int src, int tag = 0);

  // Borrowing calls: they use the caller's memory until their future is ready or gone.

  /// `in` and `out` are equally long, and may be the same.
  template <detail::BorrowableNumbers In, detail::WritableLike<In> Out>
  Future<void> all_reduce_into(In&& in, Out&& out, Op op = Op::sum) {
    return post(detail::borrowing(Kind::all_reduce, in, out, op));
  }

  /// All-reduces every buffer of a list in place, as one call with the bits of their concatenation.
  template <std::ranges::forward_range List>
    requires std::ranges::borrowed_range<List> &&
             detail::Writable<std::ranges::range_reference_t<List>> &&
             Number<detail::ValueOf<detail::ValueOf<List>>>
  Future<void> all_reduce_many_into(List&& buffers, Op op = Op::sum) {
    std::unique_ptr<Pieces> pieces = take_list();
    for (auto&& buffer : buffers) pieces->push_back(std::as_writable_bytes(std::span(buffer)));
    const auto element = detail::element_of<detail::ValueOf<detail::ValueOf<List>>>();
    const detail::Call call{.kind = Kind::all_reduce, .element = element, .op = op};
    Future<void> future = post(call.with({.pieces = *pieces}));
    give_back(std::move(pieces));
    return future;
  }

  /// As `all_reduce_into`, for the root alone. The others' `out` is untouched, and may be empty.
  template <detail::BorrowableNumbers In, detail::WritableLike<In> Out>
  Future<void> reduce_into(In&& in, Out&& out, int root, Op op = Op::sum) {
    return post(detail::borrowing(Kind::reduce, in, out, op, root));
  }

  /// `out` is as long as this rank's chunk of `in`, and may be that chunk.
  template <detail::BorrowableNumbers In, detail::WritableLike<In> Out>
  Future<void> reduce_scatter_into(In&& in, Out&& out, Op op = Op::sum) {
    return post(detail::borrowing(Kind::reduce_scatter, in, out, op));
  }

  /// `out` is as long as this rank's chunk of `in`, and may be that chunk. Only the root's `in` is
  /// read; the others' may be empty.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> scatter_into(In&& in, Out&& out, int root) {
    return post(detail::borrowing(Kind::scatter, in, out, Op::sum, root));
  }

  /// `in` is as long as this rank's chunk of `out`, and may be that chunk.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> all_gather_into(In&& in, Out&& out) {
    return post(detail::borrowing(Kind::all_gather, in, out));
  }

  /// The same, with chunk r of `counts[r]` elements.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> all_gather_into(In&& in, Out&& out, detail::Counts counts) {
    return post(detail::borrowing(Kind::all_gather, in, out).with({.recv_counts = counts}));
  }

  /// As `all_gather_into`, for the root alone. The others' `out` is untouched, and may be empty.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> gather_into(In&& in, Out&& out, int root) {
    return post(detail::borrowing(Kind::gather, in, out, Op::sum, root));
  }

  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> gather_into(In&& in, Out&& out, detail::Counts counts, int root) {
    return post(
        detail::borrowing(Kind::gather, in, out, Op::sum, root).with({.recv_counts = counts}));
  }

  /// `buffer` is equally long on all ranks.
  template <detail::Writable Buffer>
  Future<void> broadcast_into(Buffer&& buffer, int root) {
    return post(detail::borrowing(Kind::broadcast, buffer, buffer, Op::sum, root));
  }

  /// `in` and `out` each hold `world()` equal parts.
  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> all_to_all_into(In&& in, Out&& out) {
    return post(detail::borrowing(Kind::all_to_all, in, out));
  }

  template <detail::Borrowable In, detail::WritableLike<In> Out>
  Future<void> all_to_all_into(In&& in, detail::Counts send_counts, Out&& out,
                               detail::Counts recv_counts) {
    return post(detail::borrowing(Kind::all_to_all, in, out)
                    .with({.send_counts = send_counts, .recv_counts = recv_counts}));
  }

  /// `in` and `out` are equally long, and may be the same.
  template <detail::BorrowableNumbers In, detail::WritableLike<In> Out>
  Future<void> exclusive_scan_into(In&& in, Out&& out, Op op = Op::sum) {
    return post(detail::borrowing(Kind::exclusive_scan, in, out, op));
  }

  template <detail::Borrowable In>
  Future<void> send_from(In&& in, int dst, int tag = 0) {
    return post({.kind = Kind::send,
                 .element = detail::element_of<detail::ValueOf<In>>(),
                 .in = detail::input(in),
                 .peer = dst,
                 .tag = tag});
  }

  /// Yields the number of elements received. `out` is at least as long as the message.
  template <detail::Writable Out>
  Future<std::size_t> recv_into(Out&& out, int src, int tag = 0) {
    return post<std::size_t>({.kind = Kind::recv,
                              .element = detail::element_of<detail::ValueOf<Out>>(),
                              .out = detail::output(out),
                              .peer = src,
                              .tag = tag});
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

  /// Advances calls and runs continuations without waiting, for `Progress::caller`.
  void poll();

 private:
  friend detail::GroupHandle;

  using Kind = detail::Kind;
  using Pieces = std::vector<std::span<std::byte>>;

  [[nodiscard]] detail::GroupHandle& handle() const;
  detail::Pending submit(const detail::Call& call, std::unique_ptr<detail::Storage> storage);
  /// A list that is used again and again, so that `all_reduce_many_into` need not allocate one.
  std::unique_ptr<Pieces> take_list();
  void give_back(std::unique_ptr<Pieces> list);

  template <class R = void>
  UVCOLL_HIDDEN Future<R> post(const detail::Call& call,
                               std::unique_ptr<detail::Storage> storage = nullptr) {
    return detail::Access::make<Future<R>>(submit(call, std::move(storage)));
  }

  template <class T, class R = std::vector<T>>
  UVCOLL_HIDDEN Future<R> post_vector(detail::Call call, std::vector<T> x) {
    auto storage = std::make_unique<detail::VectorResult<T>>(std::move(x));
    call.element = detail::element_of<T>();
    call.in = detail::input(storage->in);
    return post<R>(call, std::move(storage));
  }

  template <class T>
  UVCOLL_HIDDEN Future<T> post_value(detail::Call call,
                                     std::unique_ptr<detail::ValueResult<T>> storage) {
    call.element = detail::element_of<T>();
    call.in = {&storage->value, 1};
    call.out = {&storage->value, 1};
    return post<T>(call, std::move(storage));
  }

  template <class R>
  Future<R> post_array(detail::Call call, Array x);

  template <class T>
  UVCOLL_HIDDEN static detail::Call combining(detail::Combiner* combiner, std::span<T> values) {
    return {.kind = Kind::all_reduce,
            .element = detail::element_of<T>(),
            .in = detail::input(values),
            .op = detail::custom_op,
            .combiner = combiner};
  }

  std::unique_ptr<detail::GroupHandle> handle_;
};

}  // namespace uvcoll

#pragma GCC visibility pop
