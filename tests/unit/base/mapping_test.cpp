#include "base/mapping.hpp"

#include "support/catch.hpp"

namespace uvcoll::detail {

TEST_CASE("a mapping that finds no address space names the limit") {
  const Descriptor file = Descriptor::open(::memfd_create, "test", MFD_CLOEXEC);
  REQUIRE(file);
  CHECK_THROWS_WITH(Mapping(file, std::size_t{1} << 60), contains("`ulimit -v`"));
}

}  // namespace uvcoll::detail
