// The collectives of `uvcoll.Comm` that only move elements. Arrays are cut and joined between rows.

#include <fmt/format.h>

#include "numpy/call_builder.hpp"

namespace uvcoll::python {
namespace {

using namespace nb::literals;
using detail::Kind;

/// The elements from `first` on, in rows like those of `like`.
nb::object as_rows(const ReceivedArray& got, std::size_t first, std::size_t count,
                   const NdArray& like) {
  const std::size_t rows = like.row_size() != 0 ? count / like.row_size() : 0;
  return NdArray::over(got.data.get() + (first * got.element.bytes), got.data, got.element,
                       like.shape_with(rows), like)
      .object();
}

void check_rows(std::string_view call, std::size_t sender, std::size_t count, const NdArray& like) {
  const std::size_t row = like.row_size();
  if (row != 0 ? count % row == 0 : count == 0) return;
  throw MismatchError(
      fmt::format("{}: rank {} gave {} elements, which are not rows of {} like this rank's", call,
                  sender, count, row));
}

void yield_joined(CallBuilder& builder, const NdArray& like) {
  builder.yield([&got = builder.write_new(), like, name = builder.argument("").call](Received) {
    for (std::size_t r = 0; r != got.parts.size(); ++r) check_rows(name, r, got.parts[r], like);
    return as_rows(got, 0, got.shape.front(), like);
  });
}

/// With the root's type and shape. A type that does not travel is taken from `like`.
void yield_as_sent(CallBuilder& builder, nb::handle given, const NdArray& like) {
  builder.yield([&got = builder.write_new(), like, single = is_single_value(given)](Received) {
    const NdArray result = NdArray::over(got.data.get(), got.data, got.element, got.shape, like);
    return single ? as_value(result) : result.object();
  });
}

NdArray optional_input(CallBuilder& builder, nb::handle x) {
  return x.is_none() && !builder.is_root() ? NdArray() : builder.input(x);
}

nb::object all_gather(Self self, nb::handle x, const Rows& rows, nb::handle out) {
  CallBuilder builder(self, Kind::all_gather);
  const NdArray in = builder.input(x);
  if (out.is_none()) {
    if (rows) builder.argument("counts").refuse("is for out; without that, lengths are exchanged");
    builder.read(in.copy());
    yield_joined(builder, in);
    return builder.post();
  }
  const NdArray whole = builder.output(out);
  builder.read(in);
  builder.write(whole, out);
  return builder.post({.recv_counts = builder.cut(whole, rows, "counts")});
}

/// Lets a call that exchanges lengths write to the caller's memory.
class GivenRoom final : public detail::Storage {
 public:
  explicit GivenRoom(detail::Memory<void*> room) : room_(room) {}

  void* allocate(const detail::Extent& extent) override {
    if (extent.count == room_.count) return room_.data;
    throw UsageError(fmt::format("gather: out has {} elements, but the ranks gave {}", room_.count,
                                 extent.count));
  }

 private:
  detail::Memory<void*> room_;
};

/// It always exchanges lengths, since only the root knows whether there is an `out`.
nb::object gather(Self self, nb::handle x, int root, nb::handle out) {
  CallBuilder builder(self, Kind::gather, root);
  const NdArray in = builder.input(x);
  builder.read(in.copy());
  if (!builder.is_root()) {
    builder.write_new();
  } else if (out.is_none()) {
    yield_joined(builder, in);
  } else {
    builder.write(builder.output(out), out);
    builder.write_through(std::make_unique<GivenRoom>(std::exchange(builder.call.out, {})));
  }
  return builder.post();
}

nb::object broadcast(Self self, nb::handle x, int root, nb::handle out) {
  CallBuilder builder(self, Kind::broadcast, root);
  if (out.is_none()) {
    const NdArray in = optional_input(builder, x);
    if (!builder.is_root()) {
      yield_as_sent(builder, x, in);
      return builder.post({.shape = Shape()});
    }
    const NdArray result = in.copy();
    builder.read(result);
    builder.write_new();
    builder.yield_like(x, result);
    return builder.post({.shape = result.shape()});
  }

  const NdArray in = builder.is_root() ? builder.input(x) : NdArray();
  const NdArray result = builder.output(out);
  if (in && in.size() != result.size()) {
    builder.argument("out").refuse(
        fmt::format("has {} elements, but x has {}", result.size(), in.size()));
  }
  if (in && !x.is(out)) result.view().unpack(static_cast<const std::byte*>(in.copy().data()));
  builder.write(result, out);
  builder.call.in = {builder.call.out.data, builder.call.out.count};
  return builder.post();
}

nb::object scatter(Self self, nb::handle x, int root, const Rows& rows, nb::handle out) {
  CallBuilder builder(self, Kind::scatter, root);
  const NdArray in = optional_input(builder, x);
  if (!out.is_none()) {
    builder.write(builder.output(out), out);
    if (!builder.is_root()) return builder.post();
    builder.read(in);
    return builder.post({.send_counts = builder.cut(in, rows, "counts")});
  }
  if (rows) builder.argument("counts").refuse("needs out");
  yield_as_sent(builder, nb::none(), in);
  if (!builder.is_root()) return builder.post({.shape = Shape()});
  builder.read(in.copy());
  return builder.post({.send_counts = builder.cut(in, {}, ""), .shape = in.shape_with(in.rows())});
}

nb::object exchange_parts(CallBuilder& builder, nb::handle x) {
  std::vector<NdArray> parts;
  Counts counts;
  for (const nb::handle part : x) {
    counts.push_back(parts.emplace_back(builder.input(part, "one of the parts")).size());
  }
  if (parts.empty()) builder.argument("x").refuse("is empty, but needs a part for each rank");
  builder.read(builder.join(parts));
  const NdArray like = parts[std::min(static_cast<std::size_t>(builder.rank()), parts.size() - 1)];
  builder.yield([&got = builder.write_new(), like](Received) {
    nb::list received;
    for (std::size_t first = 0; const std::size_t count : got.parts) {
      check_rows("all_to_all", received.size(), count, like);
      received.append(as_rows(got, std::exchange(first, first + count), count, like));
    }
    return received;
  });
  return builder.post({.send_counts = counts});
}

nb::object all_to_all(Self self, nb::handle x, const Rows& sent, const Rows& received,
                      nb::handle out) {
  CallBuilder builder(self, Kind::all_to_all);
  if (sent.has_value() != received.has_value()) {
    builder.argument("send_counts").refuse("and recv_counts go together");
  }
  const bool is_list = nb::isinstance<nb::list>(x) || nb::isinstance<nb::tuple>(x);
  if (is_list && !sent && out.is_none()) return exchange_parts(builder, x);

  const NdArray in = builder.input(x);
  if (const int world = self.p->get().world();
      !sent && in.rows() % static_cast<std::size_t>(world) != 0) {
    builder.argument("x").refuse(fmt::format(
        "has {} rows, which do not make {} equal parts; give counts, or a list", in.rows(), world));
  }
  std::size_t rows = received ? 0 : in.rows();
  for (const std::int64_t count : received.value_or(std::vector<std::int64_t>())) {
    rows += static_cast<std::size_t>(std::max<std::int64_t>(count, 0));
  }
  const NdArray result = out.is_none() ? in.blank(in.shape_with(rows)) : builder.output(out);
  builder.read(out.is_none() || in.data() == result.data() ? in.copy() : in);
  builder.write(result, out.is_none() ? nb::handle(result.object()) : out);
  if (!sent) return builder.post();
  return builder.post({.send_counts = builder.cut(in, sent, "send_counts"),
                       .recv_counts = builder.cut(result, received, "recv_counts")});
}

}  // namespace

void bind_movements(nb::class_<PyComm>& comm) {
  const auto x = "x"_a.none();
  const auto counts = "counts"_a = nb::none();
  const auto out = "out"_a = nb::none();
  comm.def("all_gather", all_gather, x, nb::kw_only(), counts, out,
           "Every rank's `x`, joined along the first dimension, in which they may differ. In "
           "`out`, rank r has the rows of its chunk, or `counts[r]` rows.")
      .def("gather", gather, x, "root"_a, nb::kw_only(), out,
           "Every rank's `x`, joined along the first dimension, on `root`; and None elsewhere.")
      .def("broadcast", broadcast, x, "root"_a, nb::kw_only(), out,
           "The root's `x`, with its dtype and shape. The other ranks' may be None.")
      .def("scatter", scatter, x, "root"_a, nb::kw_only(), counts, out,
           "This rank's rows of the root's `x`: `chunk(len(x))`, or with `out`, `counts[r]` rows "
           "for rank r. The other ranks' `x` and `counts` may be None.")
      .def("all_to_all", all_to_all, x, nb::kw_only(), "send_counts"_a = nb::none(),
           "recv_counts"_a = nb::none(), out,
           "Sends part r of `x` to rank r, and yields what each rank sent here. A list holds parts "
           "of any length, and yields a list. An array holds equal parts, or rows as counted.");
}

}  // namespace uvcoll::python
