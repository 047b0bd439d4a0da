#include "base/read_file.hpp"

#include <fcntl.h>

#include <array>

#include "base/descriptor.hpp"

namespace uvcoll::detail {

std::string read_file(const std::string& path) {
  const Descriptor file = Descriptor::open(::open, path.c_str(), O_RDONLY | O_CLOEXEC);
  std::string text;
  std::array<char, 1024> piece{};
  while (file) {
    const ssize_t count = ::read(file.get(), piece.data(), piece.size());
    if (count <= 0) break;
    text.append(piece.data(), static_cast<std::size_t>(count));
  }
  return text;
}

}  // namespace uvcoll::detail
