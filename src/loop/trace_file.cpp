#include "loop/trace_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>
#include <uvcoll/errors.hpp>

#include "base/bytes.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::string_view closing = "\n]}\n";

/// False on a file system with no locks, such as Lustre by default.
bool has_locks(const Descriptor& file) { return ::flock(file.get(), LOCK_UN) == 0; }

/// Keeps the job's other ranks out of the file. Where that has no locks, a socket's name stands in
/// for one within the host: the kernel frees it too when its holder dies.
class FileLock {
 public:
  FileLock(const Descriptor& file, JobId job) : fd_(file.get()) {
    int result = 0;
    while ((result = ::flock(fd_, LOCK_EX)) != 0 && errno == EINTR) {
    }
    // A name has no queue. And a child that was forked while it was held would never give it up.
    constexpr int most_tries = 50'000;
    for (int tries = 0; result != 0 && !name_ && tries != most_tries; ++tries) {
      if (tries != 0) std::this_thread::sleep_for(std::chrono::microseconds(200));
      name_ = claim_name(job, -1);
    }
    held = result == 0 || name_;
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { ::flock(fd_, LOCK_UN); }

  bool held;

 private:
  int fd_;
  Descriptor name_;
};

/// Without locks hosts cannot share a file, so each but rank 0's takes one of its own.
Descriptor open_for_host(const std::string& path, const RankSetup& setup,
                         const TraceFile::Warn& warn) {
  Descriptor file = TraceFile::open(path);
  if (setup.directory.empty() || has_locks(file)) return file;
  const HostId host = setup.directory[static_cast<std::size_t>(setup.rank)].host;
  const auto first =
      std::ranges::find(setup.directory, host, &PeerAddress::host) - setup.directory.begin();
  if (first == 0) return file;
  const std::string own = fmt::format("{}.rank{}.json", path, first);
  if (first == setup.rank)
    warn("UVCOLL_TRACE: files have no locks here, so this host writes " + own);
  return TraceFile::open(own);
}

}  // namespace

Descriptor TraceFile::open(const std::string& path) {
  Descriptor file =
      Descriptor::open(::open, path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  const std::string reason = file ? "not a regular file" : std::generic_category().message(errno);
  struct stat kind{};
  if (!file || ::fstat(file.get(), &kind) != 0 || !S_ISREG(kind.st_mode)) {
    throw UsageError(fmt::format("UVCOLL_TRACE: cannot write \"{}\": {}", path, reason));
  }
  return file;
}

TraceFile::TraceFile(const std::string& path, const RankSetup& setup, const Warn& warn,
                     std::string_view first_event)
    : file_(open_for_host(path, setup, warn)),
      job_(setup.origin().job),
      signature_(fmt::format(R"({{"otherData":{{"job":"{:016x}","epoch_ns":")", job_)),
      epoch_(std::chrono::system_clock::now()) {
  const FileLock lock(file_, job_);
  if (!lock.held) return;
  if (const std::string start = read(0, signature_.size() + 32); start.starts_with(signature_)) {
    epoch_ =
        decltype(epoch_)(std::chrono::nanoseconds(std::stoll(start.substr(signature_.size()))));
    return;
  }
  const std::string empty_trace = fmt::format(
      R"({}{}"}},"displayTimeUnit":"ns","traceEvents":[)"
      "\n"
      "{}",
      signature_, std::chrono::nanoseconds(epoch_.time_since_epoch()).count(), first_event);
  if (::ftruncate(file_.get(), 0) != 0 || !write_last(0, empty_trace))
    throw_errno("write the trace");
}

bool TraceFile::append(std::string_view events) {
  const FileLock lock(file_, job_);
  if (!lock.held || !holds(0, signature_)) return false;
  const off_t size = ::lseek(file_.get(), 0, SEEK_END);
  off_t end = size - static_cast<off_t>(closing.size());
  if (!holds(end, closing)) {
    // A rank was killed in the middle of a write, so its last event goes.
    const off_t start = std::max<off_t>(0, size - static_cast<off_t>(MiB));
    end = start + static_cast<off_t>(read(start, MiB).rfind(",\n"));
    if (::ftruncate(file_.get(), end) != 0) return false;
  }
  if (write_last(end, events)) return true;
  // The disk is full; what was there before still fits.
  if (::ftruncate(file_.get(), end) == 0) (void)write_last(end, "");
  return false;
}

std::string TraceFile::read(off_t offset, std::size_t most) const {
  std::string text(most, '\0');
  text.resize(static_cast<std::size_t>(
      std::max<ssize_t>(0, ::pread(file_.get(), text.data(), most, offset))));
  return text;
}

bool TraceFile::holds(off_t offset, std::string_view text) const {
  std::array<char, 64> found{};
  const ssize_t count = ::pread(file_.get(), found.data(), found.size(), offset);
  return count > 0 &&
         std::string_view(found.data(), static_cast<std::size_t>(count)).starts_with(text);
}

bool TraceFile::write_last(off_t offset, std::string_view text) const {
  const std::array parts{iovec{const_cast<char*>(text.data()), text.size()},
                         iovec{const_cast<char*>(closing.data()), closing.size()}};
  const std::size_t size = text.size() + closing.size();
  return within_file_size_limit(static_cast<std::size_t>(offset) + size) &&
         std::cmp_equal(::pwritev(file_.get(), parts.data(), parts.size(), offset), size);
}

}  // namespace uvcoll::detail
