#include "transport/shm/host_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>
#include <uvcoll/detail/codec.hpp>

namespace uvcoll::detail {
namespace {

bool allocate_pages(const Descriptor& file, std::size_t begin, std::size_t bytes) {
  // In parts, since a signal undoes all of the call that it interrupts.
  for (const std::size_t end = begin + bytes; begin != end;) {
    const std::size_t part = std::min(end - begin, 4 * MiB);
    if (::fallocate(file.get(), 0, static_cast<off_t>(begin), static_cast<off_t>(part)) == 0) {
      begin += part;
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::size_t whole_pages(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(::getpagesize());
  return (bytes + page - 1) / page * page;
}

Descriptor HostFile::create(std::size_t fixed_bytes) {
  // Ranks stage some hundred times their fixed part. Under a tighter `ulimit -f`, pipes are safer.
  const std::size_t least = std::max(4096 * MiB, 2048 * fixed_bytes);
  std::size_t size = first_window << (most_windows - 1);
  while (size >= least && !within_file_size_limit(size)) size /= 2;
  if (size < least) return {};
  Descriptor file = Descriptor::open(::memfd_create, "uvcoll", MFD_CLOEXEC);
  const bool made = file && ::ftruncate(file.get(), static_cast<off_t>(size)) == 0 &&
                    allocate_pages(file, 0, header_bytes + fixed_bytes);
  return made ? std::move(file) : Descriptor();
}

HostFile::HostFile(SharedDescriptor file, std::size_t fixed_bytes)
    : file_(std::move(file)), fixed_end_(whole_pages(header_bytes + fixed_bytes)) {
  struct stat status{};
  Reader::require(::fstat(file_->get(), &status) == 0);
  size_ = static_cast<std::size_t>(status.st_size);
  Reader::require(std::has_single_bit(size_) && size_ >= first_window &&
                  size_ < first_window << most_windows && fixed_end_ <= first_window);
  map_window(0);
  if (rlimit limit{}; ::getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    header().lacks_address_space = true;
  }
}

bool HostFile::takes_buffers() const noexcept {
  return size_ >= MiB * MiB && !header().lacks_address_space.load(std::memory_order_relaxed);
}

std::byte* HostFile::in_later_window(Address address, std::size_t bytes) {
  const std::size_t begin = std::bit_floor(address);
  Reader::require(address >= first_window && address < size_ && bytes <= (2 * begin) - address);
  const auto index = static_cast<std::size_t>(std::bit_width(address / first_window));
  if (starts_[index] == nullptr) map_window(index);
  return starts_[index] + (address - begin);
}

void HostFile::map_window(std::size_t index) {
  const std::size_t begin = index == 0 ? 0 : first_window << (index - 1);
  const MutableBytes bytes =
      windows_[index].emplace(*file_, std::max(begin, first_window), begin).bytes();
  ::madvise(bytes.data(), bytes.size(), MADV_DONTDUMP);  // A core dump would fill its holes.
  starts_[index] = bytes.data();
}

std::optional<HostFile::Address> HostFile::take_range(std::size_t bytes) {
  if (bytes > size_) return std::nullopt;
  bytes = whole_pages(bytes);
  std::atomic<std::uint64_t>& taken = header().taken;
  for (std::uint64_t seen = taken.load();;) {
    Address begin = std::max(seen, fixed_end_);
    const auto window_end = [&] { return std::max(2 * std::bit_floor(begin), first_window); };
    while (begin < size_ && bytes > window_end() - begin) begin = window_end();
    if (begin >= size_) return std::nullopt;
    if (taken.compare_exchange_weak(seen, begin + bytes)) return begin;
  }
}

bool HostFile::commit(Address address, std::size_t bytes) const {
  return allocate_pages(*file_, address, bytes);
}

void HostFile::add_arena(Bytes bytes, Address address) {
  arenas_.at(arena_count_) = {bytes, address};
  ++arena_count_;
}

std::optional<HostFile::Address> HostFile::address_of(Bytes buffer) const {
  if (!takes_buffers()) return std::nullopt;
  const auto begin = reinterpret_cast<std::uintptr_t>(buffer.data());
  for (const auto& [bytes, address] : std::span(arenas_).first(arena_count_)) {
    const std::uintptr_t offset = begin - reinterpret_cast<std::uintptr_t>(bytes.data());
    if (offset < bytes.size() && buffer.size() <= bytes.size() - offset) return address + offset;
  }
  return std::nullopt;
}

}  // namespace uvcoll::detail
