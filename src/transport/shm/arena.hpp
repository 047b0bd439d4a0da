#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <set>
#include <utility>

#include "transport/shm/host_file.hpp"

namespace uvcoll::detail {

/// A mapping of a range of the file, and which of its pages are free. Unlike a `Mapping`, it stays
/// shared in a forked child.
class Arena {
 public:
  Arena(const HostFile& file, HostFile::Address address, std::size_t size) : address_(address) {
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor().get(),
                         static_cast<off_t>(address));
    if (start == MAP_FAILED) throw std::bad_alloc();
    bytes_ = {static_cast<std::byte*>(start), size};
    add_free(bytes_);
  }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() { ::munmap(bytes_.data(), bytes_.size()); }

  [[nodiscard]] MutableBytes bytes() const noexcept { return bytes_; }
  [[nodiscard]] bool holds(const std::byte* memory) const noexcept {
    return !std::less()(memory, bytes_.data()) && std::less()(memory, &bytes_.back() + 1);
  }
  [[nodiscard]] bool is_unused() const {
    return !by_size_.empty() && by_size_.begin()->first == bytes_.size();
  }
  [[nodiscard]] HostFile::Address address_of(const std::byte* memory) const noexcept {
    return address_ + static_cast<std::size_t>(memory - bytes_.data());
  }

  /// From the smallest run that fits; null if none does.
  std::byte* take(std::size_t size, std::size_t alignment) {
    for (auto run = by_size_.lower_bound({size, nullptr}); run != by_size_.end(); ++run) {
      const MutableBytes whole(run->second, run->first);
      void* start = whole.data();
      std::size_t rest = whole.size();
      if (std::align(alignment, size, start, rest) == nullptr) continue;
      remove_free(whole);
      add_free(whole.first(whole.size() - rest));
      add_free(whole.last(rest - size));
      return static_cast<std::byte*>(start);
    }
    return nullptr;
  }

  /// Returns the block's pages to the system.
  void give_back(MutableBytes block) {
    ::madvise(block.data(), block.size(), MADV_REMOVE);
    const auto after = by_start_.lower_bound(block.data());
    const MutableBytes next = after == by_start_.end() ? MutableBytes() : after->second;
    const MutableBytes last =
        after == by_start_.begin() ? MutableBytes() : std::prev(after)->second;
    if (next.data() == block.data() + block.size()) {
      remove_free(next);
      block = {block.data(), block.size() + next.size()};
    }
    if (last.data() + last.size() == block.data()) {
      remove_free(last);
      block = {last.data(), last.size() + block.size()};
    }
    add_free(block);
  }

 private:
  void add_free(MutableBytes run) {
    if (run.empty()) return;
    by_start_.emplace(run.data(), run);
    by_size_.emplace(run.size(), run.data());
  }

  void remove_free(MutableBytes run) {
    by_start_.erase(run.data());
    by_size_.erase({run.size(), run.data()});
  }

  HostFile::Address address_;
  MutableBytes bytes_;
  std::map<std::byte*, MutableBytes> by_start_;
  std::set<std::pair<std::size_t, std::byte*>> by_size_;
};

}  // namespace uvcoll::detail
