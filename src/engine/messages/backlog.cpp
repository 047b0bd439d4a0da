#include "engine/messages/backlog.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::size_t backlog_block_bytes = 960;

}  // namespace

void Backlog::push_copy(Bytes header, Bytes body) {
  const bool tiny = body.size() <= tiny_body_limit;
  if (tiny && last_is_open_) {
    PackedMessages& last = blocks_.back().messages;
    last.insert(last.size(), header, body);
  } else {
    push_block(tiny ? memory_ : for_large_, header, body);
  }
  last_is_open_ = tiny && blocks_.back().messages.size() < backlog_block_bytes;
}

void Backlog::push_in_place(Bytes header, Bytes body, Request& request) {
  Block& block = push_block(memory_, header, {});
  block.in_place = body;
  block.request = &request;
  last_is_open_ = false;
}

Backlog::Block& Backlog::push_block(std::pmr::memory_resource& memory, Bytes header, Bytes body) {
  // Filled aside, so that running out of memory leaves no empty block in the list.
  std::pmr::list<Block> added(&memory_);
  added.emplace_back(memory).messages.insert(0, header, body);
  blocks_.splice(blocks_.end(), added);
  return blocks_.back();
}

Backlog::Front Backlog::front(MessageHeader& header) const {
  const Block& block = blocks_.front();
  const Bytes copy = block.messages.unpack(block.messages.at(first_), header);
  return {block.request != nullptr ? block.in_place : copy, block.request};
}

Request* Backlog::pop() {
  const Block& block = blocks_.front();
  Request* request = block.request;
  first_ = block.messages.at(first_).end;
  if (first_ == block.messages.size()) {
    blocks_.pop_front();
    first_ = 0;
    if (empty()) last_is_open_ = false;
  }
  return request;
}

}  // namespace uvcoll::detail
