#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "collectives/trace_track.hpp"
#include "engine/group_members.hpp"
#include "engine/request.hpp"
#include "loop/trace_file.hpp"

namespace uvcoll::detail {

/// One rank's share of the job's trace. The rank is a process there, and each group a thread.
class Trace {
 public:
  Trace(const std::string& path, const RankSetup& setup, TraceFile::Warn warn);

  std::unique_ptr<TraceTrack> open_track(const GroupMembers& members);
  void begin_message(const Request& request, const GroupMembers& members);
  void end_message(const Request& request);

  void flush();
  /// For `exit`, since a warning would allocate. False if the trace has just had to end.
  bool flush_quietly();
  /// Flushes, and gives back the file. Later events are dropped.
  void close();

 private:
  class GroupTrack;

  [[nodiscard]] TraceTrack::Time now() const { return (Clock::now() - epoch_).count(); }
  /// `fields` are the rest of the event's JSON, each after a comma.
  void add(char phase, int thread, TraceTrack::Time time, std::string_view fields);

  TraceFile file_;
  int process_;
  TraceFile::Warn warn_;
  Clock::time_point epoch_;
  int threads_ = 0;
  std::string events_;
  bool ended_ = false;
};

}  // namespace uvcoll::detail
