#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "collectives/track.hpp"
#include "loop/engine/circle.hpp"
#include "loop/log.hpp"
#include "loop/patience.hpp"
#include "loop/trace_file.hpp"

namespace uvcoll::detail {

/// One rank's share of the job's trace. The rank is a process there, and each group a thread.
class Trace {
 public:
  Trace(const std::string& path, JobId job, int rank, const Log& log);

  std::unique_ptr<Track> open_track(const Circle& circle);
  void begin_message(const Request& request, const Circle& circle);
  void end_message(const Request& request);

  void flush();

 private:
  class GroupTrack;

  [[nodiscard]] Track::Time now() const { return (Clock::now() - epoch_).count(); }
  /// `fields` are the rest of the event's JSON, each after a comma.
  void add(char phase, int thread, Track::Time time, std::string_view fields);

  TraceFile file_;
  int rank_;
  const Log& log_;
  Clock::time_point epoch_;
  int threads_ = 0;
  std::string events_;
  bool broken_ = false;
};

}  // namespace uvcoll::detail
