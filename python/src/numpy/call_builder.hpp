#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "common/received_array.hpp"
#include "numpy/comm.hpp"
#include "numpy/future.hpp"
#include "numpy/ndarray.hpp"

namespace uvcoll::python {

/// Rows for each rank, as Python gives them.
using Rows = std::optional<std::vector<std::int64_t>>;
/// Elements for each rank.
using Counts = std::vector<std::size_t>;

/// Turns the arguments of one Python call into a posted call and its future.
///
/// A call that has `out` uses the caller's arrays, through a copy if they are strided. One without
/// works on a copy of its input, so the caller may change that at once.
class CallBuilder {
 public:
  CallBuilder(const Self& self, detail::Kind kind, int peer = 0, int tag = 0);

  [[nodiscard]] int rank() const { return comm_.rank(); }
  [[nodiscard]] bool is_root() const { return rank() == call.peer; }
  [[nodiscard]] Argument argument(std::string_view name) const { return {name_, name}; }
  [[nodiscard]] PyFuture& future() const { return future_; }
  void rename(std::string_view name) { name_ = name; }

  /// These check an argument. The first array gives the call its type, and the others must have it.
  NdArray input(nb::handle given, std::string_view name = "x");
  NdArray output(nb::handle given);
  void set_op(nb::handle op);

  /// Cuts `whole` between rows: as `rows` says, or else as `chunk_bounds` does.
  [[nodiscard]] Counts cut(const NdArray& whole, const Rows& rows, std::string_view name) const;
  [[nodiscard]] std::size_t own_rows(const NdArray& whole, const Rows& rows) const;

  /// One array with the elements of all.
  [[nodiscard]] NdArray join(const std::vector<NdArray>& parts) const;

  /// These give the call its memory. What it writes is also what it yields.
  void read(const NdArray& in);
  void write(const NdArray& out, nb::handle yielded);
  void write(const NdArray& out) { write(out, out.object()); }
  void write_joined(const NdArray& staging, const std::vector<NdArray>& parts, nb::handle yielded);
  /// For a call that learns the size of its result from other ranks.
  const ReceivedArray& write_new();
  void write_through(std::unique_ptr<detail::Storage> storage);

  /// A single value that was given as no array comes back as none.
  void yield_like(nb::handle given, const NdArray& result);
  void yield(std::function<nb::object(Received)> make) { future_.make_value = std::move(make); }

  nb::object post();
  nb::object post(const detail::CallLists& lists);

  detail::Call call;

 private:
  NdArray of_one_type(NdArray array, std::string_view name);

  Comm& comm_;
  std::string_view name_;
  nb::object result_;
  PyFuture& future_;
  NdArray first_;
  std::string_view first_name_;
  std::unique_ptr<detail::Storage> storage_;
  const void* staging_ = nullptr;
  std::vector<View> staged_for_;
};

/// The array, or for one of no dimensions its value.
nb::object as_value(const NdArray& array);

}  // namespace uvcoll::python
