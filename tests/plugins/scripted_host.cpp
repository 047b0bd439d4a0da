// A host that knows uvcoll's errors and nothing else of it. Each argument is a step:
//
//   load PLUGIN, unload PLUGIN   with RTLD_GLOBAL; unloading fails unless the plugin is then gone
//   unload_at_exit PLUGIN        leaves that to a static that is older than the plugin
//   unload_and_run_loop PLUGIN   then runs libuv's default loop, and fails unless that can close
//   FUNCTION PLUGIN [TEXT]       calls the plugin, and prints what it returns or throws
//   carry_on                     forks and throws, and fails unless the process is as it began

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <uvcoll/errors.hpp>

namespace {

using namespace std::chrono_literals;

void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

void* found(void* result) {
  if (result == nullptr) throw std::runtime_error(::dlerror());  // NOLINT(concurrency-mt-unsafe)
  return result;
}

std::ptrdiff_t count_in(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

bool is_mapped(const std::string& name) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(name) != std::string::npos) return true;
  }
  return false;
}

struct Unloader {
  ~Unloader() {
    if (plugin == nullptr) return;
    ::dlclose(plugin);
    std::this_thread::sleep_for(10ms);  // Any thread that is left now runs into code that is gone.
  }

  void* plugin = nullptr;
} unloader;

class Host {
 public:
  void take(const std::string& step) {
    std::string verb;
    std::string plugin;
    std::string text;
    std::istringstream(step) >> verb >> plugin >> text;
    if (verb == "load") {
      plugins_[plugin] = found(::dlopen(("./" + plugin).c_str(), RTLD_NOW | RTLD_GLOBAL));
    } else if (verb == "unload") {
      ::dlclose(plugins_.at(plugin));
      require(!is_mapped('/' + plugin), plugin + " is still mapped");
    } else if (verb == "unload_at_exit") {
      unloader.plugin = plugins_.at(plugin);
    } else if (verb == "unload_and_run_loop") {
      unload_and_run_loop(plugin);
    } else if (verb == "carry_on") {
      carry_on();
    } else {
      std::cout << verb + ' ' + plugin + ": " + call(plugin, verb, text) + '\n' << std::flush;
    }
  }

 private:
  std::string call(const std::string& plugin, const std::string& name, const std::string& text) {
    void* const function = found(::dlsym(plugins_.at(plugin), name.c_str()));
    try {
      return std::to_string(reinterpret_cast<int (*)(const char*)>(function)(text.c_str()));
    } catch (const uvcoll::UsageError&) {
      return "UsageError";
    }
  }

  void unload_and_run_loop(const std::string& plugin) {
    void* const libuv = found(::dlopen("libuv.so.1", RTLD_NOW | RTLD_NOLOAD));
    const auto symbol = [&](const char* name) { return found(::dlsym(libuv, name)); };
    take("unload " + plugin);
    void* const loop = reinterpret_cast<void* (*)()>(symbol("uv_default_loop"))();
    reinterpret_cast<int (*)(void*, int)>(symbol("uv_run"))(loop, 0);
    require(reinterpret_cast<int (*)(void*)>(symbol("uv_loop_close"))(loop) == 0, "handles remain");
    ::dlclose(libuv);
  }

  void carry_on() const {
    require(!is_mapped("/libuvcoll.so"), "libuvcoll.so is still mapped");
    require(!is_mapped("/memfd:"), "shared memory is still mapped");
    require(count_in("/proc/self/fd") == descriptors_, "descriptors are left");
    // A thread is listed for a moment after it has been joined.
    for (int tries = 0; count_in("/proc/self/task") != threads_; ++tries) {
      require(tries != 5000, "threads are left");
      std::this_thread::sleep_for(1ms);
    }

    // Any hook that a plugin has left behind now runs, in code that is gone.
    const pid_t child = ::fork();
    if (child == 0) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    int status = -1;
    require(::waitpid(child, &status, 0) == child && status == 0, "a forked child failed");
    try {
      throw std::out_of_range("on purpose");
    } catch (const std::out_of_range&) {
      std::cout << "carry_on: ok\n" << std::flush;
    }
  }

  std::map<std::string, void*> plugins_;
  std::ptrdiff_t descriptors_ = count_in("/proc/self/fd");
  std::ptrdiff_t threads_ = count_in("/proc/self/task");
};

}  // namespace

int main(int argc, char** argv) {
  try {
    Host host;
    for (const char* step : std::span(argv + 1, argv + argc)) host.take(step);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
