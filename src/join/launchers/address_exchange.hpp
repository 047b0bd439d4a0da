#pragma once

#include <optional>
#include <string>
#include <uvcoll/options.hpp>

#include "base/clock.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// A launcher's own way for ranks to tell each other a few words. It is let go of, and the launcher
/// told so, when this is destroyed.
class AddressExchange {
 public:
  virtual ~AddressExchange() = default;

  /// Keys and values are short, and have no blanks.
  virtual void post(const std::string& key, const std::string& value) = 0;
  /// Waits for every rank, after which all can read what was posted. False if time ran out.
  virtual bool fence(Clock::time_point deadline) = 0;
  virtual std::optional<std::string> read(int rank, const std::string& key) = 0;
  /// Whether `read` still works after a fence has timed out.
  [[nodiscard]] virtual bool readable_after_timeout() const = 0;
};

/// Rank 0 posts where it is and a fresh secret; then the rendezvous follows.
RankSetup join_through(AddressExchange& exchange, int rank, int world, const Options& options);

}  // namespace uvcoll::detail
