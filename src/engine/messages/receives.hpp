#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>
#include <ranges>
#include <utility>

#include "engine/request.hpp"

namespace uvcoll::detail {

/// Receives that no message has matched, by tag and in the order of their posting.
class Receives {
 public:
  explicit Receives(std::pmr::memory_resource& memory) : by_tag_(&memory) {}

  [[nodiscard]] bool empty() const noexcept { return by_tag_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return by_tag_.size(); }
  [[nodiscard]] std::uint64_t removed() const noexcept { return removed_; }
  [[nodiscard]] auto all() const { return std::views::values(by_tag_); }

  void add(Request& receive) { by_tag_.emplace(key_of(receive), &receive); }
  /// False if it is not among these.
  bool remove(const Request& receive) {
    const bool is_first = !empty() && by_tag_.begin()->second == &receive;
    const auto found = is_first ? by_tag_.begin() : by_tag_.find(key_of(receive));
    if (found == by_tag_.end()) return false;
    by_tag_.erase(found);
    ++removed_;
    return true;
  }
  void clear() noexcept { by_tag_.clear(); }

  /// Null if none has this tag.
  [[nodiscard]] Request* oldest(std::int64_t tag) const {
    auto found = by_tag_.begin();
    if (!empty() && found->first.first < tag) found = by_tag_.lower_bound({tag, 0});
    return found != by_tag_.end() && found->first.first == tag ? found->second : nullptr;
  }

 private:
  using Key = std::pair<std::int64_t, std::uint64_t>;

  static Key key_of(const Request& receive) { return {receive.call.tag, receive.number}; }

  std::pmr::map<Key, Request*> by_tag_;
  std::uint64_t removed_ = 0;
};

}  // namespace uvcoll::detail
