#include "loop/trace_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <uvcoll/errors.hpp>

#include "base/bytes.hpp"
#include "base/file_lock.hpp"

namespace uvcoll::detail {

namespace {

constexpr std::string_view closing = "\n]}\n";

}  // namespace

Descriptor TraceFile::open(const std::string& path) {
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
  const std::string reason = file ? "not a regular file" : std::generic_category().message(errno);
  struct stat kind{};
  if (!file || ::fstat(file.get(), &kind) != 0 || !S_ISREG(kind.st_mode)) {
    throw UsageError(fmt::format("UVCOLL_TRACE: cannot write \"{}\": {}", path, reason));
  }
  return file;
}

TraceFile::TraceFile(const std::string& path, JobId job, std::string_view first_event)
    : file_(open(path)),
      path_(std::filesystem::absolute(path)),
      signature_(fmt::format(R"({{"otherData":{{"job":"{:016x}","epoch_ns":")", job)),
      epoch_(std::chrono::system_clock::now()) {
  const FileLock lock(file_, path_);
  if (!lock) return;
  if (const std::string start = read(0, signature_.size() + 32); start.starts_with(signature_)) {
    epoch_ =
        decltype(epoch_)(std::chrono::nanoseconds(std::stoll(start.substr(signature_.size()))));
    return;
  }
  const std::string empty_trace =
      fmt::format(R"({}{}"}},"displayTimeUnit":"ns","traceEvents":[)"
                  "\n"
                  "{}{}",
                  signature_, std::chrono::nanoseconds(epoch_.time_since_epoch()).count(),
                  first_event, closing);
  if (::ftruncate(file_.get(), 0) != 0 || !write(0, empty_trace)) throw_errno("write the trace");
}

bool TraceFile::append(std::string events) {
  const FileLock lock(file_, path_);
  if (!lock || read(0, signature_.size()) != signature_) return false;
  const off_t size = ::lseek(file_.get(), 0, SEEK_END);
  off_t end = size - static_cast<off_t>(closing.size());
  if (read(end, closing.size()) != closing) {
    // A rank was killed in the middle of a write, so its last event goes.
    const off_t start = std::max<off_t>(0, size - static_cast<off_t>(MiB));
    end = start + static_cast<off_t>(read(start, MiB).rfind(",\n"));
    if (::ftruncate(file_.get(), end) != 0) return false;
  }
  if (write(end, events.append(closing))) return true;
  // The disk is full; what was there before still fits.
  if (::ftruncate(file_.get(), end) == 0) (void)write(end, closing);
  return false;
}

std::string TraceFile::read(off_t offset, std::size_t most) const {
  std::string text(most, '\0');
  text.resize(static_cast<std::size_t>(
      std::max<ssize_t>(0, ::pread(file_.get(), text.data(), most, offset))));
  return text;
}

bool TraceFile::write(off_t offset, std::string_view text) const {
  return ::pwrite(file_.get(), text.data(), text.size(), offset) == std::ssize(text);
}

}  // namespace uvcoll::detail
