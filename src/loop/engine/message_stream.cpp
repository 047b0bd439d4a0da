#include "loop/engine/message_stream.hpp"

#include <algorithm>

#include "collectives/names.hpp"
#include "loop/engine/extent.hpp"

namespace uvcoll::detail {

namespace {

/// How much of one body may move before other calls get a turn.
constexpr std::size_t body_bytes_per_turn = 256 * KiB;

void check(const Label& label) {
  const Envelope& envelope = label.envelope;
  const bool is_number = is_named(envelope.element_type);
  Reader::require(envelope.type <= Envelope::Type::credit);
  Reader::require(is_number ? envelope.element() == element_of(envelope.element_type)
                            : envelope.element_type == opaque_type);
  const Extent extent{envelope.element(), envelope.count, label.shape()};
  check_extent(extent);
  if (envelope.dimensions != Envelope::flat) check_shape(extent);
  Reader::require(envelope.type != Envelope::Type::eager || envelope.bytes() <= eager_limit);
}

}  // namespace

MessageStream::MessageStream(Surroundings& surroundings, const Circle& circle, int peer)
    : surroundings_(surroundings),
      link_(circle.link(Lane::messages, peer)),
      outgoing_(&surroundings.pool) {
  if (peer == circle.rank) {
    outlet_ = &loopback_.emplace(eager_limit);
    inlet_ = &*loopback_;
  }
}

std::size_t MessageStream::write(Bytes head, Bytes body, Lending lending) {
  if (outlet_ == nullptr) outlet_ = &surroundings_.network.outlet(link_);
  const std::size_t taken = outlet_->write(head, body, lending);
  progress_ += taken;
  return taken;
}

void MessageStream::write_copy(Bytes label, Bytes body) {
  const std::size_t taken = flushed() ? write(label, body, Lending::forbidden) : 0;
  if (taken == label.size() + body.size()) return;
  const std::size_t of_label = std::min(taken, label.size());
  std::pmr::vector<std::byte> copy(label.size() + body.size() - taken, &surroundings_.pool);
  copy_bytes(copy.data(), label.subspan(of_label));
  copy_bytes(copy.data() + (label.size() - of_label), body.subspan(taken - of_label));
  outgoing_.push_back({std::move(copy), {}, nullptr});
}

void MessageStream::write_in_place(Bytes label, Bytes body, Request& request) {
  outgoing_.push_back({{label.begin(), label.end(), &surroundings_.pool}, body, &request});
}

Request* MessageStream::flush() {
  while (!flushed()) {
    Outgoing& next = outgoing_.front();
    const std::size_t of_copy = std::min(next.written, next.copy.size());
    const Bytes head = Bytes(next.copy).subspan(of_copy);
    const Bytes body = next.in_place.subspan(next.written - of_copy);
    if (head.size() + body.size() != 0) next.written += write(head, body, Lending::allowed);

    const bool all_written = next.written == next.copy.size() + next.in_place.size();
    blocked_for_ = all_written ? Wait::For::loan : Wait::For::room;
    if (!all_written || outlet_->on_loan()) return nullptr;
    Request* finished = next.request;
    outgoing_.pop_front();
    ++progress_;
    if (finished != nullptr) return finished;
  }
  return nullptr;
}

Request* MessageStream::discard() {
  Request* request = nullptr;
  for (; request == nullptr && !flushed(); outgoing_.pop_front()) {
    request = outgoing_.front().request;
  }
  return request;
}

bool MessageStream::fill(MutableBytes& rest) {
  const std::uint64_t turn_ends = progress_ + body_bytes_per_turn;
  while (!rest.empty() && progress_ < turn_ends) {
    const std::size_t count = inlet_->read(rest);
    if (count == 0) break;
    progress_ += count;
    rest = rest.subspan(count);
  }
  return rest.empty();
}

const Label* MessageStream::read_label() {
  if (inlet_ == nullptr) inlet_ = surroundings_.network.inlet(link_);
  if (inlet_ == nullptr) return nullptr;
  const auto read_up_to = [this](std::size_t end) {
    if (label_read_ >= end) return true;
    MutableBytes rest = mutable_bytes_of(label_).first(end).subspan(label_read_);
    const bool whole = fill(rest);
    label_read_ = end - rest.size();
    return whole;
  };
  if (!read_up_to(sizeof(Envelope))) return nullptr;
  Reader::require(label_.envelope.lengths() <= Array::max_dimensions);
  if (!read_up_to(label_.size())) return nullptr;
  label_read_ = 0;
  check(label_);
  return &label_;
}

bool MessageStream::read_body(MutableBytes& rest) {
  if (!fill(rest)) return false;
  inlet_->acknowledge();
  return true;
}

}  // namespace uvcoll::detail
