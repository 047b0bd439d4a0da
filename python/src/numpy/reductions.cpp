// The calls of `uvcoll.Comm` that take an op.

#include <fmt/format.h>

#include "numpy/call_builder.hpp"

namespace uvcoll::python {
namespace {

using namespace nb::literals;
using detail::Kind;

/// For the calls whose result is like their input.
nb::object reduce_whole(CallBuilder& builder, nb::handle x, nb::handle op, nb::handle out) {
  const NdArray in = builder.input(x);
  if (builder.call.kind == Kind::reduce && !builder.is_root()) {
    builder.read(out.is_none() ? in.copy() : in);
  } else if (out.is_none()) {
    const NdArray result = in.copy();
    builder.read(result);
    builder.write(result);
    builder.yield_like(x, result);
  } else {
    builder.read(in);
    builder.write(builder.output(out), out);
  }
  builder.set_op(op);
  return builder.post();
}

template <Kind kind>
nb::object reduce_on_all(Self self, nb::handle x, nb::handle op, nb::handle out) {
  CallBuilder builder(self, kind);
  return reduce_whole(builder, x, op, out);
}

nb::object reduce(Self self, nb::handle x, int root, nb::handle op, nb::handle out) {
  CallBuilder builder(self, Kind::reduce, root);
  return reduce_whole(builder, x, op, out);
}

nb::object reduce_scatter(Self self, nb::handle x, nb::handle op, const Rows& rows,
                          nb::handle out) {
  CallBuilder builder(self, Kind::reduce_scatter);
  const NdArray in = builder.input(x);
  const Counts counts = builder.cut(in, rows, "counts");
  if (out.is_none()) {
    builder.read(in.copy());
    builder.write(in.blank(in.shape_with(builder.own_rows(in, rows))));
  } else {
    builder.read(in);
    builder.write(builder.output(out), out);
  }
  builder.set_op(op);
  return builder.post({.send_counts = counts});
}

nb::object all_reduce_many(Self self, const std::vector<nb::object>& arrays, nb::handle op,
                           const std::optional<std::vector<nb::object>>& out) {
  CallBuilder builder(self, Kind::all_reduce);
  builder.rename("all_reduce_many");
  if (arrays.empty()) builder.argument("arrays").refuse("is empty");
  if (out && out->size() != arrays.size()) {
    builder.argument("out").refuse(
        fmt::format("has {} arrays for {} inputs", out->size(), arrays.size()));
  }
  std::vector<NdArray> inputs;
  std::vector<NdArray> outputs;
  nb::list results;
  for (std::size_t i = 0; i != arrays.size(); ++i) {
    const NdArray& in = inputs.emplace_back(builder.input(arrays[i], "one of the arrays"));
    const NdArray& result =
        outputs.emplace_back(out ? builder.output((*out)[i]) : in.blank(in.shape()));
    if (result.size() != in.size()) {
      builder.argument("out").refuse(fmt::format("has {} elements at index {}, for an input of {}",
                                                 result.size(), i, in.size()));
    }
    results.append(out ? (*out)[i] : result.object());
  }
  const NdArray joined = builder.join(inputs);
  builder.read(joined);
  builder.write_joined(joined, outputs, results);
  builder.set_op(op);
  return builder.post();
}

}  // namespace

void bind_reductions(nb::class_<PyComm>& comm) {
  const auto x = "x"_a.none();
  const auto op = "op"_a = "sum";
  const auto out = "out"_a = nb::none();
  comm.def("all_reduce", reduce_on_all<Kind::all_reduce>, x, op, nb::kw_only(), out,
           "The reduction of every rank's `x`. `op` is \"sum\", \"mean\", \"prod\", \"min\", "
           "\"max\", \"bit_and\", \"bit_or\" or \"bit_xor\". `out` may be `x`.")
      .def("all_reduce_many", all_reduce_many, "arrays"_a, op, nb::kw_only(), out,
           "All-reduces a list of arrays of one dtype as one call, and yields a list. `out` may "
           "be `arrays`.")
      .def("reduce", reduce, x, "root"_a, op, nb::kw_only(), out,
           "The reduction on `root`, and None elsewhere.")
      .def("reduce_scatter", reduce_scatter, x, op, nb::kw_only(), "counts"_a = nb::none(), out,
           "This rank's rows of the reduction: `chunk(len(x))`, or `counts[r]` rows for rank r.")
      .def("inclusive_scan", reduce_on_all<Kind::inclusive_scan>, x, op, nb::kw_only(), out,
           "The reduction over this rank and the lower ones.")
      .def("exclusive_scan", reduce_on_all<Kind::exclusive_scan>, x, op, nb::kw_only(), out,
           "The reduction over the lower ranks. Rank 0 gets the op's identity.");
}

}  // namespace uvcoll::python
