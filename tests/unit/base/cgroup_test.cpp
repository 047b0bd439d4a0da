#include "base/cgroup.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "support/catch.hpp"
#include "support/temporary_directory.hpp"

using namespace uvcoll::detail;

namespace {

/// A made-up file system, with cgroups mounted under /cg.
class Machine {
 public:
  explicit Machine(const std::string& memberships) {
    add("/proc/self/cgroup", memberships);
    add("/proc/self/mountinfo", "20 1 8:1 / / rw - ext4 /dev/sda1 rw");
  }

  void add(const std::string& file, const std::string& line) const {
    const std::filesystem::path path = root() + file;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::app) << line << '\n';
  }

  void mount_v2(const std::string& top = "/") const {
    add("/proc/self/mountinfo", "30 20 0:26 " + top + " /cg rw shared:4 - cgroup2 cgroup2 rw");
  }

  void mount_v1(const std::string& controllers, const std::string& top = "/") const {
    add("/proc/self/mountinfo",
        "31 20 0:27 " + top + " /cg/" + controllers + " rw - cgroup cgroup rw," + controllers);
  }

  void set_v1_quota(const std::string& directory, int quota) const {
    add(directory + "/cpu.cfs_quota_us", std::to_string(quota));
    add(directory + "/cpu.cfs_period_us", "100000");
  }

  [[nodiscard]] std::string root() const { return directory_.path(); }

 private:
  TemporaryDirectory directory_;
};

std::size_t physical_memory() {
  return static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
}

}  // namespace

TEST_CASE("cgroups that set no limit leave the whole machine") {
  const Machine machine("2:memory:/\n1:cpu:/\n0::/a");
  machine.mount_v2();
  machine.mount_v1("cpu");
  machine.mount_v1("memory");
  machine.add("/cg/a/cpu.max", "max 100000");
  machine.add("/cg/a/memory.max", "max");
  machine.set_v1_quota("/cg/cpu", -1);
  machine.add("/cg/memory/memory.limit_in_bytes", "9223372036854771712");
  for (const std::string& root : {machine.root(), machine.root() + "/nothing"}) {
    CHECK(!cpu_quota(root));
    CHECK(memory_limit(root) == physical_memory());
  }
}

TEST_CASE("the tightest level of cgroup v2 counts") {
  const Machine machine("0::/a/b:c/d");
  machine.mount_v2();
  machine.add("/cg/a/cpu.max", "400000 100000");
  machine.add("/cg/a/b:c/cpu.max", "75000 50000");
  machine.add("/cg/a/b:c/d/cpu.max", "max 100000");
  machine.add("/cg/other/cpu.max", "1000 100000");
  machine.add("/cg/a/memory.max", "1000");
  machine.add("/cg/a/b:c/d/memory.max", "2000");
  CHECK(cpu_quota(machine.root()) == 1.5);
  CHECK(memory_limit(machine.root()) == 1000);
}

TEST_CASE("nested cgroups of v1 count, each in its own hierarchy") {
  const Machine machine("3:cpuset:/other\n2:memory:/m/n\n1:cpu,cpuacct:/a/b\n0::/");
  for (const char* controllers : {"cpuset", "memory", "cpu,cpuacct"}) machine.mount_v1(controllers);
  machine.set_v1_quota("/cg/cpu,cpuacct/a", 250000);
  machine.set_v1_quota("/cg/cpu,cpuacct/a/b", -1);
  machine.set_v1_quota("/cg/cpu,cpuacct/other", 1000);
  machine.add("/cg/memory/m/memory.limit_in_bytes", "4096");
  CHECK(cpu_quota(machine.root()) == 2.5);
  CHECK(memory_limit(machine.root()) == 4096);
}

TEST_CASE("a container's mount shows only its own part of the cgroups") {
  const Machine machine("1:cpu:/pods/a b/inner");
  machine.mount_v1("cpu", "/pods/a\\040b");
  machine.set_v1_quota("/cg/cpu", 300000);
  CHECK(cpu_quota(machine.root()) == 3.0);
  machine.set_v1_quota("/cg/cpu/inner", 50000);
  CHECK(cpu_quota(machine.root()) == 0.5);
}

TEST_CASE("a cgroup that is not under the mount has the mount's limits") {
  const Machine machine(GENERATE("0::/../outside", "0::/elsewhere/x"));
  machine.mount_v2(GENERATE("/", "/else"));
  machine.add("/cg/cpu.max", "200000 100000");
  machine.add("/outside/cpu.max", "1000 100000");
  CHECK(cpu_quota(machine.root()) == 2.0);
}
