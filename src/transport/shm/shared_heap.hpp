#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>

#include "transport/shm/host_file.hpp"

namespace uvcoll::detail {

/// What `Comm::memory` returns: the application's buffers, in ranges of the host's file.
///
/// It is never destroyed, since containers keep pointing to it. Once its job is over and its last
/// allocation is freed, only a few words remain. Any thread may use it.
class SharedHeap final : public std::pmr::memory_resource {
 public:
  /// With no `file`, all is ordinary memory.
  static SharedHeap* create(std::shared_ptr<HostFile> file);

  explicit SharedHeap(std::shared_ptr<HostFile> file);
  ~SharedHeap() override;

  /// For a job that is over: gives back all but what is in use, and hands out no more of the file.
  void detach() noexcept;

 private:
  class Arenas;

  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* memory, std::size_t bytes, std::size_t alignment) override;
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }

  void* allocate_shared(std::size_t bytes, std::size_t alignment);

  std::size_t limit_;
  unsigned forks_ = fork_count();
  std::unique_ptr<Arenas> arenas_;  // Guarded by `ForkLock`.
};

}  // namespace uvcoll::detail
