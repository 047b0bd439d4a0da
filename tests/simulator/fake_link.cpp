#include "simulator/fake_link.hpp"

#include <algorithm>
#include <cstring>

namespace uvcoll::simulator {

FakeLink::FakeLink(Stage& stage, int writer, int reader)
    : stage_(stage),
      writer_(writer),
      reader_(reader),
      capacity_(stage.random.between((stage.scenario.conditions.capacity / 2) + 1,
                                     stage.scenario.conditions.capacity)) {}

std::size_t FakeLink::perhaps_fewer(std::size_t count) {
  const bool cut = count > 1 && stage_.random.one_in(stage_.scenario.conditions.short_odds);
  return cut ? stage_.random.between<std::size_t>(1, count) : count;
}

std::size_t FakeLink::write(Bytes head, Bytes body, Lending lending) {
  if (outlet_released) stage_.complain("a link was written after its release");
  Stage::Seat& seat = at(stage_.seats, writer_);
  const std::size_t offered = head.size() + body.size();
  std::size_t taken = perhaps_fewer(std::min(offered, capacity_ - held()));
  refused_ = taken != offered;
  seat.struck = seat.struck || taken > seat.bytes_left;
  taken = std::min(taken, seat.bytes_left);
  if (taken == 0) return 0;
  seat.bytes_left -= taken;

  head = head.first(std::min(taken, head.size()));
  body = body.first(taken - head.size());
  if (first_ > held()) {
    buffer_.erase(buffer_.begin(),
                  buffer_.begin() + static_cast<std::ptrdiff_t>(std::exchange(first_, 0)));
  }
  buffer_.insert(buffer_.end(), head.begin(), head.end());
  buffer_.insert(buffer_.end(), body.begin(), body.end());
  if (!body.empty() && lending == Lending::allowed &&
      stage_.random.one_in(stage_.scenario.conditions.lending_odds)) {
    lent_until_ = read_ + held();
    loans_.push_back({lent_until_ - body.size(), body});
  }
  ++stage_.progress;
  stage_.rouse(reader_, wants_data_);
  return taken;
}

Bytes FakeLink::peek(std::size_t most) {
  if (inlet_released) stage_.complain("a link was read after its release");
  if (shown_ == 0) shown_ = perhaps_fewer(std::min(most, held()));
  return Bytes(buffer_).subspan(first_, std::min(most, shown_));
}

void FakeLink::consume(std::size_t count) {
  if (count > shown_) {
    stage_.complain("more was consumed than had been shown");
    return;
  }
  check_loans(count);
  first_ += count;
  shown_ -= count;
  read_ += count;
  ++stage_.progress;
  stage_.rouse(writer_, wants_room_);
}

void FakeLink::check_loans(std::size_t count) {
  for (Loan& loan : loans_) {
    if (loan.position >= read_ + count) break;
    const std::size_t size = std::min(loan.memory.size(), read_ + count - loan.position);
    if (std::memcmp(loan.memory.data(), &buffer_[first_ + loan.position - read_], size) != 0) {
      stage_.complain("memory changed while it was lent to a link");
    }
    loan = {loan.position + size, loan.memory.subspan(size)};
  }
  std::erase_if(loans_, [](const Loan& loan) { return loan.memory.empty(); });
}

void FakeLink::acknowledge() {
  acknowledged_ = read_;
  if (!on_loan()) stage_.rouse(writer_, wants_loan_);
}

void FakeLink::take_back_loans() {
  if (!on_loan()) return;
  buffer_.resize(first_ + shown_);
  loans_.clear();
  lent_until_ = 0;
  outlet_released = true;
}

bool FakeLink::arm(WaitFor what) {
  switch (what) {
    case WaitFor::data: wants_data_ = at(stage_.seats, reader_).nap; return held() == 0;
    case WaitFor::room: wants_room_ = at(stage_.seats, writer_).nap; return held() == capacity_;
    case WaitFor::loan: break;
  }
  wants_loan_ = at(stage_.seats, writer_).nap;
  return on_loan();
}

}  // namespace uvcoll::simulator
