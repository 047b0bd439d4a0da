#include "transport/shm/shm_link.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <utility>
#include <uvcoll/detail/codec.hpp>

#include "base/mapping.hpp"

namespace uvcoll::detail {
namespace {

/// One end of a ring, with the mapping that it lives in.
template <class End>
class Mapped final : Mapping, public End {
 public:
  Mapped(const Descriptor& file, std::size_t size, Doorbell doorbell)
      : Mapping(file, size), End(bytes(), std::move(doorbell)) {}
};

}  // namespace

std::optional<NewLink> open_shm_link(std::size_t capacity, Doorbell doorbell) {
  const std::size_t size = sizeof(ShmRingHeader) + capacity;
  Descriptor file = Descriptor::open(::memfd_create, "uvcoll", MFD_CLOEXEC);
  // Allocated now, so that a lack of memory is a refusal here and not a SIGBUS later.
  if (!file || !within_file_size_limit(size) ||
      ::fallocate(file.get(), 0, 0, static_cast<off_t>(size)) != 0) {
    return std::nullopt;
  }
  auto writer = std::make_unique<Mapped<ShmRingWriter>>(file, size, std::move(doorbell));
  return NewLink{std::move(writer), {share(std::move(file))}};
}

std::unique_ptr<LinkReader> join_shm_link(const std::vector<Descriptor>& from_writer,
                                          Doorbell doorbell) {
  struct stat file{};
  Reader::require(from_writer.size() == 1 && ::fstat(from_writer[0].get(), &file) == 0);
  const auto size = static_cast<std::size_t>(file.st_size);
  Reader::require(is_ring_size(size));
  return std::make_unique<Mapped<ShmRingReader>>(from_writer[0], size, std::move(doorbell));
}

}  // namespace uvcoll::detail
