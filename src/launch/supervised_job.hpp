#pragma once

#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "engine/notices.hpp"
#include "launch/job_sockets.hpp"
#include "transport/control/channel.hpp"
#include "transport/control/frames.hpp"

namespace uvcoll::detail {

/// A supervisor's channels to the ranks of one job. The processes of `uvcoll run` may make several
/// jobs in turn, and one may be in the next while another has yet to leave the last.
class SupervisedJob {
 public:
  explicit SupervisedJob(int world) : members_(static_cast<std::size_t>(world)) {}

  /// For a rank that was started with its setup.
  void attach(int rank, Descriptor control);
  /// For a rank that asks for its setup.
  RankSetup admit(int rank);

  [[nodiscard]] bool has_joined(int rank) const { return at(rank).joined; }
  [[nodiscard]] bool any_has_joined() const;
  /// Whether the rank has joined, and not yet closed.
  [[nodiscard]] bool is_open(int rank) const { return has_joined(rank) && !at(rank).closed; }
  /// Whether every rank has been and gone.
  [[nodiscard]] bool over() const;

  void watch(Interests& interests) const;
  [[nodiscard]] Deadline next_deadline() const;
  void flush();
  [[nodiscard]] const Descriptor* socket_of(int rank) const { return at(rank).control.socket(); }

  /// The next notice that the rank has sent, if any; those for other ranks are passed on. Throws,
  /// and hangs up, on malformed bytes.
  std::optional<Notice> receive(int rank);
  /// A rank that has yet to join hears it when it does.
  void tell(int rank, const Notice& notice);
  void tell_all(const Notice& notice);
  /// Departures that come close together are told together, by `announce_due_departures`.
  void announce_departure(int rank);
  void announce_due_departures();

 private:
  struct Member {
    Channel control;
    bool joined = false;
    bool closed = false;
    bool departed = false;
    Deadline departs_at{};
  };

  [[nodiscard]] int world() const noexcept { return static_cast<int>(members_.size()); }
  Member& at(int rank) { return members_[static_cast<std::size_t>(rank)]; }
  [[nodiscard]] const Member& at(int rank) const {
    return members_[static_cast<std::size_t>(rank)];
  }

  static void note_close(Member& member);
  void send(int rank, FrameKind kind, Bytes payload);
  void pass_on(int rank, Bytes parcels);

  std::vector<Member> members_;
  std::optional<JobSockets> sockets_;
  Encoded departures_;  // Parcels that have yet to be sent to all.
  Deadline announces_at_;
  std::optional<int> encrypting_rank_;  // One of each kind, if there is one.
  std::optional<int> plain_rank_;
};

}  // namespace uvcoll::detail
