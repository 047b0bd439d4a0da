#include "collectives/chunks.hpp"

#include <fmt/format.h>

#include <uvcoll/errors.hpp>

namespace uvcoll {

std::vector<Bounds> chunk_bounds(std::size_t n, int world) {
  if (world < 1) throw UsageError(fmt::format("chunk_bounds: world is {}, not 1 or more", world));
  const detail::Chunks chunks(n, world);
  std::vector<Bounds> bounds;
  bounds.reserve(static_cast<std::size_t>(world));
  for (int j = 0; j != world; ++j) bounds.push_back(chunks[j]);
  return bounds;
}

}  // namespace uvcoll
