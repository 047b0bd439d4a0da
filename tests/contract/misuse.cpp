// Wrong calls: those that do not compile, those that are refused, and those that do not match.

#include <cstdint>
#include <list>
#include <string_view>

#include "contract/harness.hpp"
#include "support/catch.hpp"

namespace contract {
namespace {

using Ints = std::vector<int>;
using Floats = std::vector<float>;

struct Point {
  float x;
  float y;
};

template <class T>
concept Reducible = requires(Comm comm, std::vector<T> x) { comm.all_reduce(x); };
template <class T>
concept Sendable = requires(Comm comm, std::vector<T> x) { comm.send(x, 0); };
template <class In, class Out>
concept ReducesInto =
    requires(Comm comm) { comm.all_reduce_into(std::declval<In>(), std::declval<Out>()); };
template <class In>
concept SendsFrom = requires(Comm comm) { comm.send_from(std::declval<In>(), 0); };
template <class Out>
concept ReceivesInto = requires(Comm comm) { comm.recv_into(std::declval<Out>(), 0); };
template <class List>
concept ReducesMany = requires(Comm comm) { comm.all_reduce_many_into(std::declval<List>()); };

static_assert(Reducible<float16> && Reducible<std::uint8_t> && Reducible<long long>);
static_assert(!Reducible<bool> && !Reducible<long double> && !Reducible<Point>);
static_assert(Sendable<Point> && Sendable<std::byte> && Sendable<std::array<char, 3>>);
static_assert(!Sendable<int*> && !Sendable<std::string> && !Sendable<std::string_view> &&
              !Sendable<std::span<int>> && !Sendable<std::reference_wrapper<int>>);
static_assert(ReducesInto<const Floats&, Floats&> && ReducesInto<std::array<int, 2>&, Ints&> &&
              ReducesInto<std::span<const float>, std::span<float>>);
static_assert(!ReducesInto<Floats, Floats&> && !ReducesInto<Floats&, Floats> &&
              !ReducesInto<const Floats, Floats&>);
static_assert(!ReducesInto<Floats&, const Floats&> && !ReducesInto<Floats&, Ints&> &&
              !ReducesInto<std::list<float>&, Floats&>);
static_assert(SendsFrom<const std::string&> && !SendsFrom<std::string> &&
              !SendsFrom<std::array<int, 2>> && !SendsFrom<std::vector<int*>&>);
static_assert(ReceivesInto<std::span<Point>> && !ReceivesInto<Ints> &&
              !ReceivesInto<std::span<const int>>);
static_assert(ReducesMany<std::vector<Floats>&> && !ReducesMany<std::vector<Floats>> &&
              !ReducesMany<const std::vector<Floats>&>);
static_assert(std::movable<Future<int>> && !std::copyable<Future<int>> && !std::copyable<Comm>);
static_assert(sizeof(float16) == 2 && !std::convertible_to<float, float16> &&
              !std::convertible_to<bfloat16, float>);
static_assert(std::is_aggregate_v<Options> && std::derived_from<Error, std::runtime_error>);

void pass_bad_ranks_and_ops(Comm& comm, Probe& probe) {
  Ints x(4);
  for (const int bad : {-1, 2}) {
    probe.refuses([&] { return comm.broadcast(x, bad); }, "the root is");
    probe.refuses([&] { return comm.reduce(x, bad); }, "the root is");
    probe.refuses([&] { return comm.gather(x, bad); }, "the root is");
    probe.refuses([&] { return comm.scatter(x, bad); }, "the root is");
    probe.refuses([&] { return comm.broadcast_into(x, bad); }, "the root is");
    probe.refuses([&] { return comm.send_from(x, bad); }, "the destination is");
    probe.refuses([&] { return comm.recv_into(x, bad); }, "the source is");
  }
  probe.refuses([&] { return comm.send(x, 0, -1); }, "tag");
  probe.refuses([&] { return comm.recv<int>(0, -1); }, "tag");
  probe.refuses([&] { return comm.all_reduce(x, Op::mean); }, "mean");
  probe.refuses([&] { return comm.reduce_scatter(Array(x, {4}), Op::mean); }, "mean");
  probe.refuses([&] { return comm.all_reduce(1.0F, Op::bit_or); }, "bit_or");
  probe.refuses([&] { return comm.exclusive_scan(Floats(1), Op::mean); }, "identity");
  probe.refuses([&] { return comm.all_reduce(x, Op{8}); }, "not an Op");
}

void pass_bad_sizes(Comm& comm, Probe& probe) {
  Ints two(2);
  Ints three(3);
  Ints four(4);
  Ints other(3);
  const int self = comm.rank();
  probe.refuses([&] { return comm.all_reduce_into(three, four); }, "must be equal");
  probe.refuses([&] { return comm.reduce_into(three, four, self); }, "must be equal");
  probe.refuses([&] { return comm.exclusive_scan_into(three, four); }, "must be equal");
  probe.refuses([&] { return comm.reduce_scatter_into(four, three); }, "chunk");
  probe.refuses([&] { return comm.scatter_into(four, three, self); }, "chunk");
  probe.refuses([&] { return comm.all_gather_into(three, four); }, "chunk");
  probe.refuses([&] { return comm.gather_into(three, four, self); }, "chunk");
  probe.refuses([&] { return comm.all_gather_into(two, four, {4}); }, "one for each");
  probe.refuses([&] { return comm.all_gather_into(two, three, {2, 2}); }, "add up to 4");
  probe.refuses([&] { return comm.all_gather_into(two, four, {SIZE_MAX, 5}); }, "overflows");
  probe.refuses([&] { return comm.gather_into(two, four, {1, 3}, self); }, "chunk");
  probe.refuses([&] { return comm.all_to_all(std::vector<Ints>(3)); }, "one for each");
  probe.refuses([&] { return comm.all_to_all_into(three, other); }, "multiple");
  probe.refuses([&] { return comm.all_to_all_into(two, {1, 2}, three, {1, 2}); }, "add up to 3");
  probe.refuses([&] { return comm.all_to_all_into(two, {1, 1}, four, {2, 2}); }, "itself");
}

void pass_overlapping_buffers(Comm& comm, Probe& probe) {
  Ints x(5);
  const auto whole = std::span(x).first(4);
  const auto shifted = std::span(x).last(4);
  const auto others_chunk = whole.subspan(comm.rank() == 0 ? 2 : 0, 2);
  const int self = comm.rank();
  probe.refuses([&] { return comm.all_reduce_into(whole, shifted); }, "overlap");
  probe.refuses([&] { return comm.reduce_into(shifted, whole, self); }, "overlap");
  probe.refuses([&] { return comm.exclusive_scan_into(whole, shifted); }, "overlap");
  probe.refuses([&] { return comm.reduce_scatter_into(whole, others_chunk); }, "overlap");
  probe.refuses([&] { return comm.scatter_into(whole, others_chunk, self); }, "overlap");
  probe.refuses([&] { return comm.all_gather_into(others_chunk, whole); }, "overlap");
  probe.refuses([&] { return comm.gather_into(others_chunk, whole, self); }, "overlap");
  probe.refuses([&] { return comm.all_to_all_into(whole, whole); }, "overlap");
}

TEST_CASE("a bad argument is refused before anything is sent and the group stays usable") {
  check(2, [](Comm& comm, Probe& probe) {
    // One rank at a time, so that a refused call that took a turn would put them out of step.
    for (int culprit = 0; culprit != 2; ++culprit) {
      if (comm.rank() == culprit) {
        const std::uint64_t before = comm.bytes_sent();
        pass_bad_ranks_and_ops(comm, probe);
        pass_bad_sizes(comm, probe);
        pass_overlapping_buffers(comm, probe);
        probe.equal(comm.bytes_sent(), before);
      }
      probe.equal(comm.all_reduce(comm.rank() + 1).get(), 3);
    }
    const Comm moved = std::move(comm);
    // NOLINTNEXTLINE(bugprone-use-after-move): that is the misuse.
    probe.refuses([&] { return comm.barrier(); }, "moved from");
  });
}

TEST_CASE("an Array refuses a shape or a type that does not fit") {
  CHECK_THROWS_AS(Array(Ints(5), {2, 3}), UsageError);
  CHECK_THROWS_AS(Array(Ints(), {}), UsageError);
  CHECK_THROWS_AS(Array(Ints(), {std::size_t{1} << 63U, 2}), UsageError);
  CHECK_THROWS_AS(Array::zeros(DType::int8, {SIZE_MAX, 2}), UsageError);
  const Array array(Ints{1, 2}, {2, 1});
  CHECK(array.dtype() == DType::int32);
  CHECK(array.values<int>()[1] == 2);
  CHECK_THROWS_AS(array.values<float>(), UsageError);
  CHECK_THROWS_AS(array.values<unsigned>(), UsageError);
}

TEST_CASE("a rank may have 2^20 calls in flight and is refused one more") {
  check_once(2, {}, [](Comm& comm, Probe& probe) {
    if (comm.rank() == 1) {
      probe.await(0);
      comm.send(Ints{7}, 0).get();
      probe.equal(comm.all_reduce(1).get(), 2);
      return;
    }
    auto first = comm.recv<int>(1);
    for (int i = 1; i != 1 << 20; ++i) (void)comm.recv<int>(1);
    probe.refuses([&] { return comm.barrier(); }, "1048576 calls in flight");
    probe.signal(0);
    probe.equal(first.get(), {7});
    probe.equal(comm.all_reduce(1).get(), 2);
  });
}

using Call = void (*)(Comm&);

/// The last rank makes one call and the others another. None of them may succeed.
void check_mismatch(Call usual, Call odd, const char* shows_usual, const char* shows_odd) {
  const auto body = [&](Comm& comm, Probe& probe) {
    (comm.rank() == comm.world() - 1 ? odd : usual)(comm);
    probe.signal(0);
  };
  for (const int world : {2, 3}) {
    for (const JobFailure& failure : failures_of(world, {}, body)) {
      CHECK_THAT(failure.cause,
                 contains("MismatchError") && contains(shows_usual) && contains(shows_odd));
      CHECK(failure.signals == 0);
    }
  }
}

template <std::size_t count, Op op = Op::sum>
void reduce_floats(Comm& comm) {
  comm.all_reduce(Floats(count), op).get();
}

TEST_CASE("different ops or types or kinds are a MismatchError that shows both") {
  check_mismatch(reduce_floats<8>, reduce_floats<8, Op::max>, "sum", "max");
  check_mismatch(
      reduce_floats<8>, [](Comm& comm) { comm.all_reduce(Ints(8)).get(); }, "float32", "int32");
  check_mismatch(
      reduce_floats<0>, [](Comm& comm) { comm.barrier().get(); }, "all_reduce", "barrier");
}

TEST_CASE("different counts are a MismatchError that shows both") {
  check_mismatch(reduce_floats<1000>, reduce_floats<998>, "1000", "998");
  check_mismatch(reduce_floats<2>, reduce_floats<2 * MiB>, "(2 float32", "(2097152 float32");
  check_mismatch(reduce_floats<0>, reduce_floats<1>, "(0 float32", "(1 float32");
}

TEST_CASE("a message of the wrong type or too long for its buffer is a MismatchError") {
  for (const bool too_long : {false, true}) {
    const auto body = [&](Comm& comm, Probe& probe) {
      if (comm.rank() == 0) return comm.send(Ints(3), 1).get();
      Ints room(2);
      too_long ? (void)comm.recv_into(room, 0).get() : (void)comm.recv<float>(0).get();
      probe.signal(0);
    };
    for (const JobFailure& failure : failures_of(2, {}, body)) {
      CHECK_THAT(failure.cause, contains("MismatchError") && contains("3 int32") &&
                                    contains(too_long ? "at most 2" : "float32"));
      CHECK(failure.signals == 0);
    }
  }
}

TEST_CASE("an error fails the pending and later calls of every group") {
  Comm comm = init({});
  Comm group = comm.split(0, 0).get();
  auto pending = group.recv<int>(0);
  (void)comm.send(Ints{1}, 0);
  const std::string cause = error_of([&] { return comm.recv<float>(0).get(); });
  CHECK_THAT(cause, contains("MismatchError"));
  CHECK(error_of([&] { return pending.get(); }) == cause);
  CHECK(error_of([&] { group.barrier().get(); }) == cause);
  CHECK(error_of([&] { return comm.split(0, 0).get(); }) == cause);
  CHECK(error_of([&] { comm.close().get(); }) == cause);
}

}  // namespace
}  // namespace contract
