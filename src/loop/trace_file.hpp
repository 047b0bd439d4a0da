#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// A Chrome trace that all the ranks of a job add to. It is whole JSON after every addition, so it
/// needs nobody to finish it, and survives any failure.
class TraceFile {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// Throws a `UsageError` unless `path` is, or can be made, a regular file to write.
  static Descriptor open(const std::string& path);

  /// The job's first rank to come replaces whatever the file held with `first_event`, so that
  /// every other can begin with a comma.
  TraceFile(const std::string& path, const RankSetup& setup, const Warn& warn,
            std::string_view first_event);

  /// What the job's timestamps count from.
  [[nodiscard]] std::chrono::system_clock::time_point epoch() const noexcept { return epoch_; }

  /// Adds events, each of which begins with ",\n". False if the file cannot take them. It allocates
  /// only to mend the file, since an `exit` may have interrupted `malloc`.
  bool append(std::string_view events);
  void close() { file_ = {}; }

 private:
  [[nodiscard]] std::string read(off_t offset, std::size_t most) const;
  /// For a text no longer than the signature.
  [[nodiscard]] bool holds(off_t offset, std::string_view text) const;
  /// Writes `text`, and after it the end of the JSON.
  [[nodiscard]] bool write_last(off_t offset, std::string_view text) const;

  Descriptor file_;
  JobId job_;
  std::string signature_;  // How the file begins while it is this job's.
  std::chrono::system_clock::time_point epoch_;
};

}  // namespace uvcoll::detail
