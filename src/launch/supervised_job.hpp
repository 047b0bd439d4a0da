#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "base/clock.hpp"
#include "engine/notices.hpp"
#include "join/texts.hpp"
#include "launch/job_sockets.hpp"
#include "transport/control/channel.hpp"
#include "transport/control/frames.hpp"

namespace uvcoll::detail {

/// A supervisor's channels to the ranks of one job. Its processes may make several jobs in turn, by
/// `init` or `regroup`, and one may be in the next while another has yet to leave the last.
class SupervisedJob {
 public:
  /// `origins` are the members' ranks in the first job, in ascending order.
  SupervisedJob(int generation, std::vector<int> origins)
      : generation_(generation), origins_(std::move(origins)), members_(origins_.size()) {}

  [[nodiscard]] int generation() const noexcept { return generation_; }
  [[nodiscard]] int world() const noexcept { return static_cast<int>(members_.size()); }
  [[nodiscard]] const std::vector<int>& origins() const noexcept { return origins_; }
  [[nodiscard]] int origin_of(int rank) const { return origins_[static_cast<std::size_t>(rank)]; }
  [[nodiscard]] std::optional<int> rank_of(int origin) const;

  /// For a rank that was started with its setup.
  void attach(int rank, Descriptor control);
  /// For a rank that asks for its setup.
  RankSetup admit(int rank);
  /// For a rank whose process has ended, and which will never join if it has yet to.
  void give_up_on(int rank);

  /// The complaint, if the rank's differ from an earlier rank's.
  std::optional<std::string> check_switches(int rank, const Joined& joined) {
    return switches_.add(rank, joined.encrypts, joined.survives);
  }

  [[nodiscard]] bool has_joined(int rank) const { return at(rank).joined; }
  [[nodiscard]] bool any_has_joined() const;
  /// Whether the rank has joined, and not yet closed.
  [[nodiscard]] bool is_open(int rank) const { return has_joined(rank) && !at(rank).closed; }
  /// Whether its program has gone with no goodbye. A script around that may live on.
  [[nodiscard]] bool has_died(int rank) const { return at(rank).closed && !at(rank).said_goodbye; }
  [[nodiscard]] bool has_departed(int rank) const { return at(rank).departed; }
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
  /// Tells every rank, unless the job has failed before.
  void fail(Failure failure);
  [[nodiscard]] const std::optional<Failure>& failure() const noexcept { return failure_; }
  /// Departures that come close together are told together, by `announce_due_departures`.
  void announce_departure(int rank);
  void announce_due_departures();

 private:
  struct Member {
    Channel control;
    bool joined = false;
    bool closed = false;
    bool said_goodbye = false;
    bool departed = false;
    bool has_ended = false;
    Deadline departs_at{};
  };

  Member& at(int rank) { return members_[static_cast<std::size_t>(rank)]; }
  [[nodiscard]] const Member& at(int rank) const {
    return members_[static_cast<std::size_t>(rank)];
  }

  static void note_close(Member& member);
  void send(int rank, FrameKind kind, Bytes payload);
  void pass_on(int rank, Bytes parcels);

  int generation_;
  std::vector<int> origins_;
  std::vector<Member> members_;
  std::optional<Failure> failure_;
  std::optional<JobSockets> sockets_;
  Encoded departures_;  // Parcels that have yet to be sent to all.
  Deadline announces_at_;
  SharedSwitches switches_;
};

}  // namespace uvcoll::detail
