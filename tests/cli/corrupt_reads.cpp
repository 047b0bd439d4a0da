// Preloaded into the command, this flips one bit in the middle of every large read. Only payload
// comes in pieces that large.

#include <dlfcn.h>
#include <sys/types.h>

#include <algorithm>
#include <cstddef>
#include <span>

namespace {

/// `iovec`, without the header that would also declare `readv`.
struct Piece {
  std::byte* data;
  std::size_t size;
};

ssize_t corrupt(std::span<const Piece> pieces, ssize_t result) {
  auto left = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
  for (const Piece& piece : pieces) {
    const std::size_t filled = std::min(left, piece.size);
    if (filled >= 4096) piece.data[filled / 2] ^= std::byte{1};
    left -= filled;
  }
  return result;
}

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" ssize_t read(int descriptor, void* data, std::size_t size) {
  static auto* const real = next<decltype(read)>("read");
  const Piece piece{static_cast<std::byte*>(data), size};
  return corrupt({&piece, 1}, real(descriptor, data, size));
}

extern "C" ssize_t readv(int descriptor, const void* pieces, int count) {
  static auto* const real = next<decltype(readv)>("readv");
  return corrupt({static_cast<const Piece*>(pieces), static_cast<std::size_t>(count)},
                 real(descriptor, pieces, count));
}
