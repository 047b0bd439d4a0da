#include "numpy/call_builder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/parse.hpp"
#include "collectives/names.hpp"
#include "common/reduction.hpp"

namespace uvcoll::python {
namespace {

Op op_named(nb::handle op, const Argument& argument) {
  if (!nb::isinstance<nb::str>(op)) {
    argument.refuse(fmt::format("is {}, but must be a name such as \"sum\"", nb::repr(op).c_str()));
  }
  const std::string_view name = nb::borrow<nb::str>(op).c_str();
  const auto& names = detail::names<Op>;
  if (const auto* exact = std::ranges::find(names, name); exact != names.end()) {
    return static_cast<Op>(exact - names.begin());
  }
  return detail::parse_name<Op>(fmt::format("{}: op", argument.call), name);
}

}  // namespace

nb::object as_value(const NdArray& array) {
  return array.shape().empty() ? nb::object(array.object()[nb::tuple()]) : array.object();
}

CallBuilder::CallBuilder(const Self& self, detail::Kind kind, int peer, int tag)
    : call{.kind = kind, .peer = peer, .tag = tag},
      comm_(self.p->get()),
      name_(call_name(kind)),
      result_(new_future(self.h)),
      future_(*nb::inst_ptr<PyFuture>(result_)) {}

NdArray CallBuilder::of_one_type(NdArray array, std::string_view name) {
  if (!first_) {
    first_ = array;
    first_name_ = name;
    call.element = array.element();
  } else if (!array.has_type_of(first_)) {
    argument(name).refuse(fmt::format("has the dtype {}, but {} has {}", array.type_name(),
                                      first_name_ != name ? first_name_ : "the first",
                                      first_.type_name()));
  }
  return array;
}

NdArray CallBuilder::input(nb::handle given, std::string_view name) {
  return of_one_type(NdArray::to_read(given, argument(name)), name);
}

NdArray CallBuilder::output(nb::handle given) {
  return of_one_type(NdArray::to_write(given, argument("out")), "out");
}

void CallBuilder::set_op(nb::handle op) {
  const Op named = op_named(op, argument("op"));
  if (python::set_op(call, named)) return;
  argument("op").refuse(
      fmt::format("is {}, which the dtype {} does not have", to_string(named), first_.type_name()));
}

Counts CallBuilder::cut(const NdArray& whole, const Rows& rows, std::string_view name) const {
  const auto world = static_cast<std::size_t>(comm_.world());
  Counts counts;
  counts.reserve(world);
  if (!rows) {
    for (const Bounds& chunk : chunk_bounds(whole.rows(), comm_.world())) {
      counts.push_back(chunk.size() * whole.row_size());
    }
    return counts;
  }
  if (rows->size() != world) {
    argument(name).refuse(
        fmt::format("has {} entries, but needs one for each of {} ranks", rows->size(), world));
  }
  std::size_t total = 0;
  for (const std::int64_t count : *rows) {
    if (count < 0 || __builtin_add_overflow(total, count, &total)) {
      argument(name).refuse(fmt::format("has the entry {}", count));
    }
    counts.push_back(static_cast<std::size_t>(count) * whole.row_size());
  }
  if (total != whole.rows()) {
    argument(name).refuse(
        fmt::format("add up to {}, but the first dimension is {}", total, whole.rows()));
  }
  return counts;
}

std::size_t CallBuilder::own_rows(const NdArray& whole, const Rows& rows) const {
  if (!rows) return comm_.chunk(whole.rows()).size();
  return static_cast<std::size_t>((*rows)[static_cast<std::size_t>(rank())]);
}

NdArray CallBuilder::join(const std::vector<NdArray>& parts) const {
  std::size_t total = 0;
  for (const NdArray& part : parts) total += part.size();
  NdArray joined = first_.blank({&total, 1});
  auto* next = static_cast<std::byte*>(joined.data());
  for (const NdArray& part : parts) {
    part.view().pack(std::exchange(next, next + (part.size() * part.element().bytes)));
  }
  return joined;
}

void CallBuilder::read(const NdArray& in) {
  const NdArray packed = in.packed();
  call.in = {packed.data(), packed.size()};
  future_.kept.in = packed.object();
}

void CallBuilder::write(const NdArray& out, nb::handle yielded) {
  if (out.is_packed()) {
    call.out = {out.data(), out.size()};
    future_.kept.out = out.object();
    future_.kept.value = nb::borrow(yielded);
  } else {
    // A message may be shorter than `out`, whose rest must then stay as it is.
    write_joined(out.copy(), {out}, yielded);
  }
}

void CallBuilder::write_joined(const NdArray& staging, const std::vector<NdArray>& parts,
                               nb::handle yielded) {
  write(staging, yielded);
  staging_ = staging.data();
  nb::list kept;
  kept.append(staging.object());
  for (const NdArray& part : parts) {
    kept.append(part.object());
    staged_for_.push_back(part.view());
  }
  future_.kept.out = std::move(kept);
}

const ReceivedArray& CallBuilder::write_new() {
  write_through(std::make_unique<ReceivedArray>());
  return static_cast<const ReceivedArray&>(*storage_);
}

void CallBuilder::write_through(std::unique_ptr<detail::Storage> storage) {
  call.owning = true;
  storage_ = std::move(storage);
}

void CallBuilder::yield_like(nb::handle given, const NdArray& result) {
  future_.kept.value = result.object();
  if (result.shape().empty() && is_single_value(given)) {
    yield([result](Received) { return as_value(result); });
  }
}

nb::object CallBuilder::post() {
  future_.call.post(comm_, call, std::move(storage_));
  if (!staged_for_.empty()) future_.call.unpack_when_done(staging_, std::move(staged_for_));
  return std::move(result_);
}

nb::object CallBuilder::post(const detail::CallLists& lists) {
  call.lists = &lists;
  return post();
}

}  // namespace uvcoll::python
