// An empty descriptor makes `flock` fail, as a file system without locks does.

#include "base/file_lock.hpp"

#include <sys/wait.h>

#include <fstream>
#include <vector>

#include "support/catch.hpp"
#include "support/temporary_directory.hpp"

namespace uvcoll::detail {
namespace {

template <class Body>
void in_processes(int count, Body body) {
  std::vector<pid_t> children;
  for (int i = 0; i != count; ++i) {
    children.push_back(::fork());
    REQUIRE(children.back() >= 0);
    if (children.back() != 0) continue;
    body();
    ::_exit(0);
  }
  for (const pid_t child : children) ::waitpid(child, nullptr, 0);
}

TEST_CASE("without flock a lock still has one holder, also after a holder has died") {
  const TemporaryDirectory directory;
  const std::string path = directory.path() / "counter";
  const auto count = [&] {
    int value = 0;
    std::ifstream(path) >> value;
    return value;
  };
  for (int round = 1; round <= 10; ++round) {
    in_processes(1, [&] {
      const FileLock lock({}, path);
      ::_exit(0);
    });
    REQUIRE(std::filesystem::is_symlink(path + ".lock"));
    in_processes(6, [&] {
      for (int i = 0; i != 5; ++i) {
        const FileLock lock({}, path);
        const int next = count() + 1;
        ::usleep(100);
        if (lock) std::ofstream(path) << next;
      }
    });
    REQUIRE(count() == 30 * round);
    REQUIRE(std::distance(std::filesystem::directory_iterator(directory.path()), {}) == 1);
  }
}

TEST_CASE("a lock left by another host is taken over in the end") {
  const TemporaryDirectory directory;
  const std::string path = directory.path() / "file";
  std::filesystem::create_symlink("1 another-host.invalid 1", path + ".lock");
  CHECK(FileLock({}, path));
  CHECK(std::filesystem::is_empty(directory.path()));
}

TEST_CASE("a lock that cannot be made says so, and removes nobody's file") {
  const TemporaryDirectory directory;
  CHECK_FALSE(FileLock({}, directory.path() / "missing" / "file"));
  const std::string path = directory.path() / "file";
  std::ofstream(path + ".lock") << "someone else's";
  CHECK_FALSE(FileLock({}, path));
  CHECK(std::filesystem::is_regular_file(path + ".lock"));
}

}  // namespace
}  // namespace uvcoll::detail
