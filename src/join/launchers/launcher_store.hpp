#pragma once

#include <optional>
#include <string>
#include <vector>

#include "join/joining_rank.hpp"
#include "join/wait.hpp"

namespace uvcoll::detail {

/// A launcher's own way for ranks to tell each other a few words.
class LauncherStore {
 public:
  virtual ~LauncherStore() = default;

  /// Keys and values are short, and have no blanks. A key may be posted once.
  virtual void post(const std::string& key, const std::string& value) = 0;
  /// Waits for every rank, after which all can read what was posted. False if time ran out; a fence
  /// cannot be withdrawn, so the next call, of any store of this process, goes on with that one.
  virtual bool fence(const KeepsWaiting& keeps_waiting) = 0;
  virtual std::optional<std::string> read(int rank, const std::string& key) = 0;
  /// For a value that a fence should have brought, where fences cannot be relied on.
  virtual std::optional<std::string> read_late(int /*rank*/, const std::string& /*key*/,
                                               const KeepsWaiting& /*keeps_waiting*/) {
    return std::nullopt;
  }
  /// The ranks that a fence has waited for in vain, if the launcher tells.
  virtual std::vector<int> absentees() { return {}; }
};

/// Joins the launcher's job, with `store` for an exchange.
RankSetup join_through(LauncherStore& store, JoiningRank& self);

}  // namespace uvcoll::detail
