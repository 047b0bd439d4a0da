#include "simulator/fake_link.hpp"

#include <algorithm>
#include <cstring>

namespace uvcoll::simulator {

FakeLink::FakeLink(SimulationState& state, int writer, int reader)
    : state_(state),
      writer_(writer),
      reader_(reader),
      capacity_(state.random.between((state.scenario.conditions.capacity / 2) + 1,
                                     state.scenario.conditions.capacity)) {}

std::size_t FakeLink::perhaps_fewer(std::size_t count) {
  const bool cut = count > 1 && state_.random.one_in(state_.scenario.conditions.short_odds);
  return cut ? state_.random.between<std::size_t>(1, count) : count;
}

std::size_t FakeLink::write(Bytes head, Bytes body, ZeroCopy zero_copy) {
  if (writer_released) state_.report("a link was written after its release");
  SimulationState::RankStatus& status = at(state_.ranks, writer_);
  const std::size_t offered = head.size() + body.size();
  std::size_t taken = perhaps_fewer(std::min(offered, capacity_ - held()));
  refused_ = taken != offered;
  status.has_faulted = status.has_faulted || taken > status.bytes_left;
  taken = std::min(taken, status.bytes_left);
  if (taken == 0) return 0;
  status.bytes_left -= taken;

  head = head.first(std::min(taken, head.size()));
  body = body.first(taken - head.size());
  if (first_ > held()) {
    buffer_.erase(buffer_.begin(),
                  buffer_.begin() + static_cast<std::ptrdiff_t>(std::exchange(first_, 0)));
  }
  buffer_.insert(buffer_.end(), head.begin(), head.end());
  buffer_.insert(buffer_.end(), body.begin(), body.end());
  if (!body.empty() && zero_copy == ZeroCopy::allowed &&
      state_.random.one_in(state_.scenario.conditions.zero_copy_odds)) {
    zero_copy_end_ = read_ + held();
    unread_bodies_.push_back({zero_copy_end_ - body.size(), body});
  }
  ++state_.progress;
  state_.wake(reader_, wants_data_);
  return taken;
}

Bytes FakeLink::peek(std::size_t most) {
  if (reader_released) state_.report("a link was read after its release");
  if (shown_ == 0) shown_ = perhaps_fewer(std::min(most, held()));
  return Bytes(buffer_).subspan(first_, std::min(most, shown_));
}

void FakeLink::consume(std::size_t count) {
  if (count > shown_) {
    state_.report("more was consumed than had been shown");
    return;
  }
  check_unchanged(count);
  first_ += count;
  shown_ -= count;
  read_ += count;
  ++state_.progress;
  state_.wake(writer_, wants_room_);
}

void FakeLink::check_unchanged(std::size_t count) {
  for (ZeroCopyBody& body : unread_bodies_) {
    if (body.position >= read_ + count) break;
    const std::size_t size = std::min(body.memory.size(), read_ + count - body.position);
    if (std::memcmp(body.memory.data(), &buffer_[first_ + body.position - read_], size) != 0) {
      state_.report("memory changed before its zero-copy write was read");
    }
    body = {body.position + size, body.memory.subspan(size)};
  }
  std::erase_if(unread_bodies_, [](const ZeroCopyBody& body) { return body.memory.empty(); });
}

void FakeLink::acknowledge() {
  acknowledged_ = read_;
  if (!awaits_ack()) state_.wake(writer_, wants_ack_);
}

void FakeLink::cancel_zero_copy() {
  if (!awaits_ack()) return;
  buffer_.resize(first_ + shown_);
  unread_bodies_.clear();
  zero_copy_end_ = 0;
  writer_released = true;
}

bool FakeLink::arm(WaitFor what) {
  switch (what) {
    case WaitFor::data: wants_data_ = at(state_.ranks, reader_).sleeps; return held() == 0;
    case WaitFor::room: wants_room_ = at(state_.ranks, writer_).sleeps; return held() == capacity_;
    case WaitFor::ack: break;
  }
  wants_ack_ = at(state_.ranks, writer_).sleeps;
  return awaits_ack();
}

}  // namespace uvcoll::simulator
