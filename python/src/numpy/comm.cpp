// What `uvcoll.Comm` has besides its calls on arrays.

#include "numpy/comm.hpp"

#include <fmt/format.h>
#include <nanobind/stl/string.h>

#include <optional>

#include "base/parse.hpp"
#include "common/interpreter.hpp"
#include "join/regroup/retry_policy.hpp"
#include "numpy/call_builder.hpp"

namespace uvcoll::python {
namespace {

using namespace nb::literals;

template <detail::Kind kind>
nb::object post_plain(Self self) {
  return CallBuilder(self, kind).post();
}

nb::object future_of_group(Self self, Future<Comm> group) {
  nb::object result = new_future(self.h);
  PyFuture& future = *nb::inst_ptr<PyFuture>(result);
  // It becomes a `Group` at once, so that it closes without a wait if nobody takes it.
  const auto made = std::make_shared<std::shared_ptr<Group>>();
  future.call.adopt(
      group.then([made](Comm comm) { *made = std::make_shared<Group>(std::move(comm)); }));
  future.make_value = [made](Received) { return nb::cast(PyComm(*made)); };
  return result;
}

nb::object split(Self self, int color, int key) {
  return future_of_group(self, self.p->get().split(color, key));
}

nb::object regroup(Self self) {
  std::optional<GilReleased> released(std::in_place);  // With no thread, the call itself waits.
  Future<Comm> group = self.p->get().regroup();
  released.reset();
  return future_of_group(self, std::move(group));
}

nb::object allocate(const PyComm& self, std::size_t bytes) {
  constexpr std::size_t alignment = 64;
  std::pmr::memory_resource* const memory = self.get().memory();
  void* data = nullptr;
  {
    const GilReleased released;  // Shared pages are reserved now, which takes a while.
    data = memory->allocate(bytes, alignment);
  }
  const std::shared_ptr<void> owner(
      data, [memory, bytes](void* block) { memory->deallocate(block, bytes, alignment); });
  return NdArray::over(data, owner, {1, DType::uint8}, {bytes}).object();
}

void abort(const PyComm& self, const std::string& reason) {
  const GilReleased released;
  self.get().abort(reason);
}

void leave_block(Self self, nb::handle /*type*/, nb::handle error, nb::handle /*traceback*/) {
  if (error.is_none() || nb::cast<bool>(support("is_clean_exit")(error))) {
    if (self.p->has_regrouped()) return;  // Its failure has been dealt with.
    post_plain<detail::Kind::close>(self).attr("result")();
  } else {
    abort(*self.p, nb::repr(error).c_str());
  }
}

nb::slice slice_of(Bounds bounds) {
  return {nb::int_(bounds.begin), nb::int_(bounds.end), nb::none()};
}

}  // namespace

void PyComm::bind(nb::module_& module) {
  nb::class_<PyComm> comm(
      module, "Comm", nb::is_weak_referenceable(),
      "One rank's place in a group of ranks.\n\n"
      "Every call returns a Future at once. Without `out` it copies its input, and yields a new "
      "array. With `out` it uses both arrays until the future is done, and yields `out`. All "
      "ranks post a group's collectives in the same order.");
  comm.def_prop_ro(
          "rank", [](const PyComm& self) { return self.get().rank(); },
          "This rank's number in the group.")
      .def_prop_ro(
          "world", [](const PyComm& self) { return self.get().world(); },
          "The number of ranks in the group.")
      .def_prop_ro(
          "origin", [](const PyComm& self) { return self.get().origin(); },
          "This process's rank when the job began, before any `regroup`.")
      .def_prop_ro(
          "is_replacement", [](const PyComm& self) { return self.get().is_replacement(); },
          "Whether `uvcoll run --replace` has started this process in the place of a lost one.")
      .def(
          "chunk", [](const PyComm& self, std::size_t n) { return slice_of(self.get().chunk(n)); },
          "n"_a, "This rank's part of `n` rows, as a slice.")
      .def(
          "bytes_sent", [](const PyComm& self) { return self.get().bytes_sent(); },
          "The payload that this group has sent from this rank, once per receiver.")
      .def(
          "memory", [](Self self) { return support("Memory")(self.h.attr("_allocate")); },
          "Makes arrays that the host's other ranks can read where they lie.")
      .def("_allocate", allocate)
      .def(
          "set_timeout",
          [](const PyComm& self, nb::handle limit) {
            const auto text = nb::cast<std::string>(support("as_setting")(limit));
            self.get().set_timeout(detail::parse_duration("set_timeout", text));
          },
          "limit"_a.none(),
          "`op_timeout` for the calls that this rank posts to this group from now on.")
      .def("barrier", post_plain<detail::Kind::barrier>, "Finishes once every rank has arrived.")
      .def("split", split, "color"_a, "key"_a,
           "A Comm of the ranks that pass this `color`, ordered by `key` and then by rank.")
      .def(
          "regroup", regroup,
          "With the option `survive`, after the job has failed: a Comm of the ranks that are left.")
      .def("close", post_plain<detail::Kind::close>,
           "Finishes once what was posted has, and every rank has closed.")
      .def("abort", abort, "reason"_a,
           "Fails the job: every rank's calls raise a PeerError with `reason`.")
      .def(
          "poll", [](const PyComm& self) { self.get().poll(); },
          "Advances calls without waiting, for progress=\"caller\".")
      .def("__enter__", [](Self self) { return self.h; })
      .def("__exit__", leave_block, nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("__repr__", [](const PyComm& self) {
        return fmt::format("<uvcoll.Comm: rank {} of {}>", self.get().rank(), self.get().world());
      });
  bind_reductions(comm);
  bind_movements(comm);
  bind_messages(comm);

  nb::class_<detail::RetryPolicy>(module, "RetryPolicy")
      .def(nb::init())
      .def("allows_retry", [](detail::RetryPolicy& self, const PyComm& failed) {
        return self.allows_retry(failed.get());
      });

  module.def(
      "chunk_bounds",
      [](std::size_t n, int world) {
        nb::list slices;
        for (const Bounds bounds : chunk_bounds(n, world)) slices.append(slice_of(bounds));
        return slices;
      },
      "n"_a, "world"_a,
      "Each rank's part of `n` rows, as slices. The first may be one row longer.");
}

}  // namespace uvcoll::python
