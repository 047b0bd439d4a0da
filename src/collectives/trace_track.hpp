#pragma once

#include <cstdint>
#include <string_view>

#include "collectives/peer_stream.hpp"

namespace uvcoll::detail {

/// Where a group's collectives say what they do, if a trace is being taken. Peers are numbered
/// within the group.
class TraceTrack {
 public:
  enum class Work : std::uint8_t { send, fold };
  using Time = std::int64_t;

  virtual ~TraceTrack() = default;

  virtual void begin_call(std::string_view name, std::string_view description) = 0;
  /// Ends the step before, if there was one.
  virtual void begin_step() = 0;
  /// `error` is empty for success.
  virtual void end_call(std::string_view error) = 0;

  [[nodiscard]] virtual Time now() const = 0;
  /// Bytes have moved between `since` and now.
  virtual void worked(Work work, Time since, std::uint64_t bytes) = 0;
  /// Nothing can move until `wait`, or another, is over.
  virtual void blocked(PeerWait wait) = 0;
};

}  // namespace uvcoll::detail
