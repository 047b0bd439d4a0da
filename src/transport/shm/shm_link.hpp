#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "transport/link.hpp"
#include "transport/shm/shm_ring.hpp"

namespace uvcoll::detail {

/// A ring in a memfd, which needs no room in /dev/shm and leaves nothing behind. Returns nothing
/// where the system refuses one. `capacity` is a power of two.
std::optional<NewLink> open_shm_link(std::size_t capacity, Doorbell doorbell);
std::unique_ptr<LinkReader> join_shm_link(const std::vector<Descriptor>& from_writer,
                                          Doorbell doorbell);

}  // namespace uvcoll::detail
