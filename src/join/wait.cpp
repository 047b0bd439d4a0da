#include "join/wait.hpp"

#include <poll.h>

#include "base/interrupt.hpp"

namespace uvcoll::detail {

std::vector<const Descriptor*> wait_for(const Interests& interests, Clock::duration most) {
  std::vector<pollfd> watched;
  watched.reserve(interests.size());
  for (const Interest& interest : interests) {
    const int events = (interest.readable ? POLLIN : 0) | (interest.writable ? POLLOUT : 0);
    watched.push_back({interest.descriptor->get(), static_cast<short>(events), 0});
  }
  const auto seconds = std::chrono::floor<std::chrono::seconds>(most);
  const timespec timeout{seconds.count(), std::chrono::nanoseconds(most - seconds).count()};
  ::ppoll(watched.data(), watched.size(), &timeout, nullptr);
  check_interrupt();

  std::vector<const Descriptor*> ready;
  for (std::size_t i = 0; i != watched.size(); ++i) {
    if (watched[i].revents != 0) ready.push_back(interests[i].descriptor.get());
  }
  return ready;
}

std::optional<Channel::Frame> await_frame(Channel& channel, const KeepsWaiting& keeps_waiting) {
  while (true) {
    channel.flush();
    std::optional<Channel::Frame> frame = channel.receive();
    if (frame || channel.ended() || !keeps_waiting()) return frame;
    Interests interests;
    channel.watch(interests);
    wait_for(interests, interrupt_period);
  }
}

}  // namespace uvcoll::detail
