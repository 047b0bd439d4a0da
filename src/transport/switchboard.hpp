#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "transport/channel.hpp"
#include "transport/local_socket.hpp"
#include "transport/network.hpp"

namespace uvcoll::detail {

/// What a launcher gives each rank. By default, a world of one.
struct Placement {
  JobId job = new_job_id();
  int rank = 0;
  int world = 1;
  Descriptor listener;    // Every rank's is listening before any rank starts.
  Descriptor supervisor;  // A socket to the launcher.
};

enum class FrameKind : std::uint8_t { hello, notice, doorbell, pipe_offer, shm_offer };

/// A rank's control channels: to its supervisor, and to each rank that it has had to do with.
class Switchboard {
 public:
  using Handler = std::function<void(int from, Channel::Frame&)>;

  Switchboard(Placement placement, Handler handler);

  /// Connects on first use. Frames to one rank arrive in order.
  void send(int rank, FrameKind kind, Bytes payload,
            std::vector<SharedDescriptor> descriptors = {});

  [[nodiscard]] bool backed_up(int rank) const;
  [[nodiscard]] bool flushed() const;
  /// Whether `watch` would now ask for more than it last did.
  [[nodiscard]] bool wants_watching() const noexcept { return wants_watching_; }
  [[nodiscard]] bool lost_supervisor() const { return supervisor_ && supervisor_->ended(); }

  void watch(Interests& interests);
  /// Handles what has come on the `ready` descriptors, and retries what could not be sent.
  void service(std::span<const Descriptor* const> ready);
  /// Closes every channel, for good.
  void hang_up();

 private:
  struct Line {
    Channel channel;
    std::optional<int> rank;  // Unknown until a caller has said hello.
    bool dropped = false;
  };

  struct Route {
    Line* line = nullptr;
    bool gone = false;
  };

  Line* line_to(int rank);
  void connect(Line& line, int rank);
  void accept_callers();
  void read(Line& line);
  void identify(Line& line);
  void remove_finished_lines();

  JobId job_;
  int rank_;
  Handler handler_;
  SharedDescriptor listener_;
  std::optional<Channel> supervisor_;
  std::vector<std::unique_ptr<Line>> lines_;
  std::vector<Route> routes_;  // If two ranks call each other at once, each sends on its own line.
  bool wants_watching_ = true;
};

}  // namespace uvcoll::detail
