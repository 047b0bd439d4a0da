#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <uvcoll/detail/call.hpp>
#include <uvcoll/message.hpp>
#include <vector>

#include "engine/failure.hpp"
#include "engine/packing.hpp"
#include "engine/timeouts.hpp"

namespace uvcoll::detail {

/// Turns a count for each rank into where each rank's part begins, and where the last one ends.
inline void to_offsets(std::span<const std::size_t> counts, std::vector<std::size_t>& offsets) {
  offsets.assign(1, 0);
  for (const std::size_t count : counts) offsets.push_back(offsets.back() + count);
}

/// A call that has been posted. Requests are reused, so their lists keep their memory.
struct Request {
  /// For `received.source`.
  static constexpr int unmatched = -1;

  void assign(const Call& given, std::unique_ptr<Storage> given_storage) {
    call = given;
    storage = std::move(given_storage);
    received = {unmatched};
    recv_offsets.clear();  // An owning call fills them in as it runs.
    if (has_lists || call.lists != nullptr) assign_lists();
  }

  [[gnu::noinline]] void assign_lists() {
    has_lists = call.lists != nullptr;
    has_shape = false;
    shape.clear();
    send_offsets.clear();
    if (!has_lists) return;

    const CallLists& lists = *std::exchange(call.lists, nullptr);
    has_shape = lists.shape.has_value();
    if (has_shape) shape.assign(lists.shape->begin(), lists.shape->end());
    if (lists.send_counts) to_offsets(*lists.send_counts, send_offsets);
    if (lists.recv_counts) to_offsets(*lists.recv_counts, recv_offsets);
    for (const Bytes piece : lists.pieces) call.in.count += piece.size() / call.element.bytes;
    packing.assign(lists);
  }

  [[nodiscard]] bool owns() const noexcept { return call.owning; }
  /// Least for the message that will time out first. Then receives come before sends, and the
  /// oldest first.
  [[nodiscard]] auto urgency() const noexcept {
    const bool is_limited = timeout && *timeout != no_limit;
    return std::tuple(is_limited ? *timeout : Duration::max(), call.kind == Kind::send, number);
  }

  Call call;
  std::unique_ptr<Storage> storage;

  // Copies of the call's lists, which need not outlive its posting.
  bool has_lists = false;
  bool has_shape = false;
  std::vector<std::size_t> shape;
  std::vector<std::size_t> send_offsets;  // Where each rank's part begins; empty for the even cut.
  std::vector<std::size_t> recv_offsets;
  Packing packing;

  std::optional<Duration> timeout;  // If its group had one of its own when it was posted.
  std::uint64_t number = 0;         // Of a message, among its group's sends and receives.
  Received received;
  SharedFailure failure;
  Request* next = nullptr;
};

/// A first-in, first-out list that links requests through themselves.
class RequestQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
  [[nodiscard]] Request& front() const noexcept { return *first_; }

  void push(Request& request) noexcept {
    request.next = nullptr;
    (empty() ? first_ : last_->next) = &request;
    last_ = &request;
  }

  Request& pop() noexcept { return *std::exchange(first_, first_->next); }

  /// Takes out the first request that `matches`, if there is one.
  template <class Test>
  Request* pop_first(const Test& matches) {
    Request* before = nullptr;
    Request* found = first_;
    while (found != nullptr && !matches(*found)) before = std::exchange(found, found->next);
    if (found == nullptr) return nullptr;
    (before == nullptr ? first_ : before->next) = found->next;
    if (found == last_) last_ = before;
    return found;
  }

 private:
  Request* first_ = nullptr;
  Request* last_ = nullptr;
};

}  // namespace uvcoll::detail
