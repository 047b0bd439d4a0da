#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "common/group.hpp"

namespace uvcoll::python {

namespace nb = nanobind;

/// `uvcoll.Comm`. A group from `split` or `regroup` begins outside Python, so it is shared.
class PyComm {
 public:
  static void bind(nb::module_& module);

  explicit PyComm(std::shared_ptr<Group> group) : group_(std::move(group)) {}
  explicit PyComm(Comm comm) : group_(std::make_shared<Group>(std::move(comm))) {}

  [[nodiscard]] Comm& get() const noexcept { return group_->comm(); }
  [[nodiscard]] bool has_thread() const { return group_->has_thread(); }
  [[nodiscard]] bool has_regrouped() const { return group_->has_regrouped(); }

  std::uint64_t receives = 0;
  nb::list unread;  // See `uvcoll/_unread.py`.

 private:
  std::shared_ptr<Group> group_;
};

/// A `Comm` argument, with its Python object.
using Self = nb::pointer_and_handle<PyComm>;

void bind_reductions(nb::class_<PyComm>& comm);
void bind_movements(nb::class_<PyComm>& comm);
void bind_messages(nb::class_<PyComm>& comm);
void bind_start(nb::module_& module);

}  // namespace uvcoll::python
