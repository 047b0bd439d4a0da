// A program that knows nothing of uvcoll. It loads a plugin, uses it, unloads it, and does it
// again.
//
//   uvcoll run -n 2 -- ./plugin_host ./libplugin.so

#include <dlfcn.h>

#include <exception>
#include <iostream>
#include <stdexcept>

namespace {

class Plugin {
 public:
  explicit Plugin(const char* path) : handle_(checked(::dlopen(path, RTLD_NOW))) {}
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin() { ::dlclose(handle_); }

  int call(const char* function) const {
    return reinterpret_cast<int (*)()>(checked(::dlsym(handle_, function)))();
  }

 private:
  static void* checked(void* result) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own message.
    if (result == nullptr) throw std::runtime_error(::dlerror());
    return result;
  }

  void* handle_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument("usage: plugin_host PLUGIN");
    for (const char* load : {"first", "second"}) {
      const int ranks = Plugin(argv[1]).call("count_ranks");
      if (ranks == 0) return 1;
      std::cout << load << " load: " << ranks << " ranks\n";
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
