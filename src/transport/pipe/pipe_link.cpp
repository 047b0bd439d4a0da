#include "transport/pipe/pipe_link.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <memory>
#include <new>
#include <uvcoll/detail/codec.hpp>
#include <uvcoll/errors.hpp>

namespace uvcoll::detail {
namespace {

/// Below this, copying costs less than pinning pages and waiting for the reader.
constexpr std::size_t least_spliced = 12 * KiB;

/// The bytes that a non-blocking call moved.
std::size_t moved(ssize_t result, std::string_view attempt) {
  if (result >= 0) return static_cast<std::size_t>(result);
  if (errno != EAGAIN && errno != EINTR) throw_errno(attempt);
  return 0;
}

/// Returns the capacity that it gets, or -1.
int resize(const Pipe& pipe, std::size_t wanted) {
  return wanted > INT_MAX ? -1
                          : ::fcntl(pipe.write_end.get(), F_SETPIPE_SZ, static_cast<int>(wanted));
}

[[noreturn]] void refuse_capacity(std::size_t wanted, std::string_view setting) {
  throw UsageError(
      fmt::format("{}: this user may not make a pipe of {} bytes; lower it, or raise "
                  "fs.pipe-max-size and fs.pipe-user-pages-soft",
                  setting, wanted));
}

class PipeWriter final : public LinkWriter {
 public:
  PipeWriter(SharedDescriptor read_end, Descriptor write_end, SharedDescriptor receipts)
      : read_end_(std::move(read_end)),
        write_end_(share(std::move(write_end))),
        receipts_(std::move(receipts)),
        splices_(receipts_ != nullptr) {}

  std::size_t write(Bytes head, Bytes body, ZeroCopy zero_copy) override {
    if (!splices_ || zero_copy == ZeroCopy::forbidden || body.size() < least_spliced) {
      return copy_in(head, body);
    }
    const std::size_t taken = head.empty() ? 0 : copy_in(head, {});
    return taken < head.size() ? taken : taken + splice_in(body);
  }

  bool awaits_ack() override {
    eventfd_t more = 0;
    if (acknowledged_ < zero_copy_end_ && ::eventfd_read(receipts_->get(), &more) == 0) {
      acknowledged_ += more;
    }
    return acknowledged_ < zero_copy_end_;
  }

  void arm(WaitFor what, Interests& interests) override {
    interests.push_back(what == WaitFor::ack ? Interest{receipts_}
                                             : Interest{write_end_, false, true});
  }

  void cancel_zero_copy() override {
    if (!awaits_ack()) return;
    // In one read, which holds the pipe's lock throughout: the reader then gets a prefix of the
    // stream, never bytes from beyond a gap.
    const auto size =
        static_cast<std::size_t>(std::max(::fcntl(read_end_->get(), F_GETPIPE_SZ), 1));
    // Not from `malloc`, which an `exit` may have interrupted.
    void* const start = ::mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    const auto unmap = [size](void* mapped) { ::munmap(mapped, size); };
    const std::unique_ptr<void, decltype(unmap)> discarded(start, unmap);
    [[maybe_unused]] const auto taken = ::read(read_end_->get(), discarded.get(), size);
    zero_copy_end_ = 0;
  }

 private:
  std::size_t copy_in(Bytes head, Bytes body) {
    const std::array parts{to_iovec(head), to_iovec(body)};
    const std::size_t count =
        moved(::writev(write_end_->get(), parts.data(), 2), "write to a pipe");
    written_ += count;
    return count;
  }

  std::size_t splice_in(Bytes body) {
    const iovec part = to_iovec(body);
    const ssize_t count = ::vmsplice(write_end_->get(), &part, 1, SPLICE_F_NONBLOCK);
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
      splices_ = false;  // Denied by a sandbox, or memory that cannot be pinned.
      return copy_in({}, body);
    }
    if (count <= 0) return 0;
    written_ += static_cast<std::size_t>(count);
    zero_copy_end_ = written_;
    return static_cast<std::size_t>(count);
  }

  SharedDescriptor read_end_;  // Kept to cancel zero copy, and so that no write raises SIGPIPE.
  SharedDescriptor write_end_;
  SharedDescriptor receipts_;  // An eventfd that counts the bytes that the reader is done with.
  bool splices_;
  std::uint64_t written_ = 0;
  std::uint64_t zero_copy_end_ = 0;
  std::uint64_t acknowledged_ = 0;
};

class PipeReader final : public BufferedReader {
 public:
  PipeReader(Descriptor read_end, Descriptor receipts)
      : read_end_(share(std::move(read_end))), receipts_(std::move(receipts)) {}

  void acknowledge() override {
    // Less than this cannot have been spliced.
    if (!receipts_ || unacknowledged_ < least_spliced) return;
    if (::eventfd_write(receipts_.get(), std::exchange(unacknowledged_, 0)) != 0) {
      throw_errno("acknowledge a pipe's data");
    }
  }

  void arm(Interests& interests) override {
    if (!ended_) interests.push_back({read_end_});
  }

 private:
  std::size_t pull(MutableBytes into) override {
    const ssize_t result = ::read(read_end_->get(), into.data(), into.size());
    ended_ = result == 0;  // The supervisor will say why.
    const std::size_t count = moved(result, "read from a pipe");
    unacknowledged_ += count;
    return count;
  }

  SharedDescriptor read_end_;
  Descriptor receipts_;
  std::uint64_t unacknowledged_ = 0;
  bool ended_ = false;
};

}  // namespace

NewLink open_pipe_link(const PipeSettings& settings) {
  Pipe pipe = Pipe::open(O_NONBLOCK);
  if (resize(pipe, settings.capacity) < 0 && settings.capacity_is_required) {
    refuse_capacity(settings.capacity, "pipe_bytes");
  }
  std::vector<SharedDescriptor> for_reader{share(std::move(pipe.read_end))};
  SharedDescriptor receipts;
  if (settings.zero_copy) {
    receipts =
        share(Descriptor::open(::eventfd, 0U, EFD_NONBLOCK | EFD_CLOEXEC).or_throw("open a link"));
    for_reader.push_back(receipts);
  }
  return {std::make_unique<PipeWriter>(for_reader[0], std::move(pipe.write_end), receipts),
          for_reader};
}

std::unique_ptr<LinkReader> join_pipe_link(std::vector<Descriptor> from_writer) {
  Reader::require(from_writer.size() == 1 || from_writer.size() == 2);
  from_writer.resize(2);
  return std::make_unique<PipeReader>(std::move(from_writer[0]), std::move(from_writer[1]));
}

std::size_t real_pipe_capacity(std::size_t wanted, std::string_view setting) {
  const int capacity = resize(Pipe::open(0), wanted);
  if (capacity < 0) refuse_capacity(wanted, setting);
  return static_cast<std::size_t>(capacity);
}

}  // namespace uvcoll::detail
