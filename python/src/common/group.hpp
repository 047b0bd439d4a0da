#pragma once

#include <memory>
#include <uvcoll/comm.hpp>
#include <vector>

namespace uvcoll::python {

/// A `Comm` for an interpreter, which destroys objects at moments of its own, or never.
///
/// Its destructor does not wait: the group closes in the background. A process that exits with
/// status 0 first ends each of its groups as `shut_down` does, and with any other it has died.
class Group {
 public:
  explicit Group(Comm comm);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  [[nodiscard]] Comm& comm() const noexcept { return *comm_; }

  /// Whether a thread advances its calls while nobody waits.
  [[nodiscard]] bool has_thread() const;

  /// Whether this rank has gone on to a later generation of its job.
  [[nodiscard]] bool has_regrouped() const;
  /// The job's other ranks, in a new job. It need not have failed. Call it without the GIL.
  [[nodiscard]] Comm regroup_without(std::vector<int> excluded) const;

  /// Ends this rank's part in a job, whose groups these are: it closes them, and waits until their
  /// collectives and sends are through. If the other ranks do not close within a moment, they have
  /// work left, and it leaves. Call it without the GIL.
  static void shut_down(std::initializer_list<const Group*> groups);

  /// What an exit with status 0 does, for a process that is about to call `_exit`.
  static void leave_all();

 private:
  std::shared_ptr<Comm> comm_;
};

}  // namespace uvcoll::python
