#pragma once

#include <functional>
#include <list>
#include <map>
#include <vector>

#include "base/clock.hpp"
#include "transport/control/channel.hpp"
#include "transport/control/frames.hpp"

namespace uvcoll::detail {

/// Takes parcels straight to a rank: it connects, writes them and hangs up, so that neither side
/// keeps a descriptor. What it cannot deliver soon it drops, and that is never an error.
class Courier {
 public:
  /// `dial_remote` is as for the `ControlPlane`, and `attach` or `give_up` follows it.
  Courier(JobId job, int rank, int world, std::function<bool(int rank)> dial_remote);

  void take(Parcel parcel);
  /// Delivers what it can, and returns the parcels for ranks that turn out to have left.
  std::vector<Parcel> deliver();
  /// Whether `deliver` has more to do soon.
  [[nodiscard]] bool busy() const;

  void attach(int rank, Socket socket);
  void give_up(int rank, bool has_left);

 private:
  struct Errand {
    enum class State : std::uint8_t { fresh, not_on_this_host, dialing, done };

    Clock::time_point due;
    std::vector<Parcel> parcels{};
    State state = State::fresh;
  };

  /// A connection that has not yet taken all that it was given.
  struct Visit {
    Channel channel;
    Clock::time_point due;
  };

  void try_this_host(int rank, Errand& errand);
  void try_other_hosts(int rank, Errand& errand);
  void hand_over(Errand& errand, Socket socket);
  void turn_back(Errand& errand);

  Hello hello_;
  int world_;
  std::function<bool(int rank)> dial_remote_;
  std::map<int, Errand> errands_;
  std::list<Visit> visits_;
  std::vector<Parcel> refused_;
  int dials_ = 0;
  unsigned forks_ = fork_count();
};

}  // namespace uvcoll::detail
