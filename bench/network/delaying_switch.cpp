// An Ethernet switch between interfaces of its network namespace, which holds each frame for
// some microseconds. It stands in for netem where the kernel lacks that.

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <deque>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Address = std::array<char, ETH_ALEN>;

/// A `virtio_net_hdr` comes first. It lets frames keep their offloads, so 64 KiB pass as one.
constexpr std::size_t offload_header_bytes = 10;

struct Frame {
  Clock::time_point due;
  int port;
  std::vector<char> bytes;

  /// The destination is number 0, and the source number 1.
  [[nodiscard]] Address address(std::size_t number) const {
    Address found{};
    std::copy_n(&bytes[offload_header_bytes + number * ETH_ALEN], ETH_ALEN, found.begin());
    return found;
  }
};

class Switch {
 public:
  Switch(std::chrono::microseconds delay, std::vector<int> ports)
      : delay_(delay), ports_(std::move(ports)) {
    if (!set(SOL_PACKET, PACKET_VNET_HDR, 1) || !set(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)) {
      throw std::system_error(errno, std::generic_category(), "cannot open a packet socket");
    }
    constexpr int room = 64 << 20;  // Only root may go past the system's limit.
    if (!set(SOL_SOCKET, SO_RCVBUFFORCE, room)) set(SOL_SOCKET, SO_RCVBUF, room);
    if (!set(SOL_SOCKET, SO_SNDBUFFORCE, room)) set(SOL_SOCKET, SO_SNDBUF, room);
  }

  [[noreturn]] void run() {
    while (true) {
      const bool received = receive();
      for (; !held_.empty() && held_.front().due <= Clock::now(); held_.pop_front()) {
        forward(held_.front());
      }
      if (!received) sleep();
    }
  }

 private:
  bool set(int level, int option, int value) const {
    return setsockopt(socket_, level, option, &value, sizeof value) == 0;
  }

  bool receive() {
    sockaddr_ll from{};
    socklen_t length = sizeof from;
    const ssize_t size = recvfrom(socket_, buffer_.data(), buffer_.size(), 0,
                                  reinterpret_cast<sockaddr*>(&from), &length);
    if (std::cmp_less(size, offload_header_bytes + ETH_HLEN)) return false;
    held_.push_back(
        {Clock::now() + delay_, from.sll_ifindex, {buffer_.begin(), buffer_.begin() + size}});
    port_of_[held_.back().address(1)] = from.sll_ifindex;
    return true;
  }

  /// A frame that finds its port's queue full is lost, as in any switch.
  void forward(const Frame& frame) {
    const auto known = port_of_.find(frame.address(0));
    for (const int port : ports_) {
      if (known == port_of_.end() ? port == frame.port : port != known->second) continue;
      sockaddr_ll to{};
      to.sll_family = AF_PACKET;
      to.sll_ifindex = port;
      sendto(socket_, frame.bytes.data(), frame.bytes.size(), 0, reinterpret_cast<sockaddr*>(&to),
             sizeof to);
    }
  }

  void sleep() {
    constexpr long second = 1'000'000'000;
    const long left = held_.empty() ? second : (held_.front().due - Clock::now()).count();
    const timespec limit{left / second, left % second};
    pollfd readable{socket_, POLLIN, 0};
    if (left > 0) ppoll(&readable, 1, &limit, nullptr);
  }

  std::chrono::microseconds delay_;
  std::vector<int> ports_;
  std::vector<char> buffer_ = std::vector<char>(1U << 17U);
  std::map<Address, int> port_of_;
  std::deque<Frame> held_;
  int socket_ = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, htons(ETH_P_ALL));
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("bench/compare runs this: MICROSECONDS PORT_INDEX...");
  std::vector<int> ports;
  for (int i = 2; i != argc; ++i) ports.push_back(std::stoi(argv[i]));
  Switch ethernet(std::chrono::microseconds(std::stoi(argv[1])), ports);
  // Where this is refused, busy ranks make the delay longer.
  const sched_param lowest_real_time{1};
  sched_setscheduler(0, SCHED_FIFO, &lowest_real_time);
  prctl(PR_SET_TIMERSLACK, 1);
  std::cout << "ready\n" << std::flush;
  ethernet.run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
