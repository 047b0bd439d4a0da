#include "engine/request.hpp"

namespace uvcoll::detail {

void Request::assign(const Call& given, std::unique_ptr<Storage> given_storage) {
  call = given;
  storage = std::move(given_storage);
  received = 0;
  has_shape = false;
  shape.clear();
  send_offsets.clear();
  recv_offsets.clear();
  pieces.clear();
  if (call.lists == nullptr) return;

  const CallLists& lists = *std::exchange(call.lists, nullptr);
  has_shape = lists.shape.has_value();
  if (has_shape) shape.assign(lists.shape->begin(), lists.shape->end());
  if (lists.send_counts) to_offsets(*lists.send_counts, send_offsets);
  if (lists.recv_counts) to_offsets(*lists.recv_counts, recv_offsets);
  for (const std::span<std::byte> piece : lists.pieces) {
    pieces.push_back(piece);
    call.in.count += piece.size() / call.element.bytes;
  }
}

void to_offsets(std::span<const std::size_t> counts, std::vector<std::size_t>& offsets) {
  offsets.assign(1, 0);
  for (const std::size_t count : counts) offsets.push_back(offsets.back() + count);
}

}  // namespace uvcoll::detail
