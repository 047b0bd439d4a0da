// How a job begins. `uvcoll/_start.py` has the public side.

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <uvcoll/connect.hpp>
#include <uvcoll/init.hpp>

#include "common/interpreter.hpp"
#include "join/options.hpp"
#include "launch/rank_report.hpp"
#include "launch/spawn.hpp"
#include "numpy/comm.hpp"

namespace uvcoll::python {
namespace {

using Settings = std::map<std::string, std::string>;

Options options_from(const Settings& settings) {
  Options options = Options::from_env();
  for (const auto& [name, text] : settings) detail::parse_option(options, name, text);
  return options;
}

template <class Join>
PyComm join_with(const Settings& settings, Join join) {
  const Options options = options_from(settings);
  std::optional<GilReleased> released(std::in_place);
  Comm comm = join(options);
  released.reset();
  return PyComm(std::move(comm));
}

PyComm init(const Settings& settings) { return join_with(settings, uvcoll::init); }

PyComm connect_at(int rank, int world, const std::string& address, const std::string& token,
                  const std::string& interface, const Settings& settings) {
  return join_with(settings, [&](const Options& options) {
    return connect(rank, world, Rendezvous{address, token, interface}, options);
  });
}

PyComm connect_through(int rank, int world, nb::handle exchange, const Settings& settings) {
  const Exchange in_python = [exchange](const std::string& mine) {
    const GilHeld gil;
    return nb::cast<std::vector<std::string>>(exchange(mine));
  };
  return join_with(
      settings, [&](const Options& options) { return connect(rank, world, in_python, options); });
}

/// What Python needs of a parent around `fork`. It gives up the GIL once the ranks are there.
class Parent {
 public:
  Parent() { PyOS_BeforeFork(); }
  Parent(const Parent&) = delete;
  Parent& operator=(const Parent&) = delete;
  ~Parent() {
    if (!released_) PyOS_AfterFork_Parent();
  }

  void after_forks() {
    PyOS_AfterFork_Parent();
    released_.emplace();
  }

 private:
  std::optional<GilReleased> released_;
};

/// `body(comm)` returns a pickle, or else the type and the description of what was raised.
detail::Encoded run_rank(nb::handle body, Comm& comm) {
  PyOS_AfterFork_Child();
  // Never destroyed, so that an exception is reported before peers can hear that this rank left.
  const nb::handle outcome = body(nb::cast(PyComm(std::move(comm))).release()).release();
  if (!nb::isinstance<nb::bytes>(outcome)) {
    auto [type, what] = nb::cast<std::pair<std::string, std::string>>(outcome);
    throw detail::Thrown{std::move(type), std::move(what), {}};
  }
  const auto pickle = nb::borrow<nb::bytes>(outcome);
  const auto* first = static_cast<const std::byte*>(pickle.data());
  return {first, first + pickle.size()};
}

nb::list spawn(int world, nb::handle body, const Settings& settings) {
  const Options options = options_from(settings);
  std::vector<detail::Encoded> pickles;
  {
    Parent parent;
    pickles = detail::fork_and_supervise(
        world, [body](Comm& comm) { return run_rank(body, comm); }, options,
        [&parent] { parent.after_forks(); });
  }
  nb::list results;
  for (detail::Encoded& pickle : pickles) {
    results.append(nb::bytes(pickle.data(), pickle.size()));
    pickle = {};
  }
  return results;
}

}  // namespace

void bind_start(nb::module_& module) {
  module.def("init", init)
      .def("connect_at", connect_at)
      .def("connect_through", connect_through)
      .def("spawn", spawn);
}

}  // namespace uvcoll::python
