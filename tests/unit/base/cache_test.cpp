#include "base/cache.hpp"

#include <algorithm>
#include <vector>

#include "support/catch.hpp"
#include "support/processors.hpp"

using namespace uvcoll::detail;

TEST_CASE("moving lines between caches copies exactly, at any alignment, and changes no source") {
  const AsIfOn processor(GENERATE(from_range(processors)));
  using Copy = void (*)(std::byte*, MutableBytes);
  const Copy copy = GENERATE(
      as<Copy>(), copy_and_dirty,
      [](std::byte* to, MutableBytes from) { copy_over_read(to, from); },
      [](std::byte* to, MutableBytes from) { copy_past_cache(to, from); },
      [](std::byte* to, MutableBytes from) {
        dirty_lines(from);
        copy_bytes(to, from);
      });
  std::vector<std::byte> original(5 * KiB);
  for (std::size_t i = 0; i != original.size(); ++i) {
    original[i] = static_cast<std::byte>(1 + (i % 251));
  }
  for (std::size_t shift = 0; shift != 130; ++shift) {
    const std::size_t size = (shift % 3 * KiB) + (17 * shift);
    std::vector<std::byte> from = original;
    std::vector<std::byte> to(from.size());
    std::vector<std::byte> expected = to;
    std::ranges::copy(Bytes(original).subspan(3, size), &expected[shift]);
    copy(&to[shift], MutableBytes(from).subspan(3, size));
    REQUIRE(to == expected);
    REQUIRE(from == original);
  }
}
