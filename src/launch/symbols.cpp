// Names for the addresses and types in what a spawned rank threw.

#include <cxxabi.h>
#include <fmt/format.h>

#include <cstdlib>
#include <memory>

#include "base/process_hooks.hpp"
#include "launch/rank_report.hpp"

#ifdef UVCOLL_STACK_TRACES
#include UVCOLL_BACKTRACE_HEADER
#endif

namespace uvcoll::detail {

std::string demangle(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> readable(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), &std::free);
  return readable ? readable.get() : name;
}

#ifndef UVCOLL_STACK_TRACES

std::string describe(std::span<const std::uintptr_t> /*trace*/) { return {}; }

#else

namespace {

constexpr std::size_t longest_name = 200;

class Symbolizer {
 public:
  std::string describe(std::span<const std::uintptr_t> trace) {
    backtrace_state* const state = shared_state();
    for (const std::uintptr_t address : trace) {
      // A return address may already belong to the line after the call.
      const int before = frames_;
      backtrace_pcinfo(state, address - 1, on_line, ignore, this);
      if (frames_ == before) backtrace_syminfo(state, address - 1, on_symbol, ignore, this);
      if (frames_ == before) add(fmt::format("{:#x}", address), "");
    }
    return text_;
  }

 private:
  /// libbacktrace never frees its state, so there is just the one.
  static backtrace_state* shared_state() {
    const ForkLock lock;
    static backtrace_state* const state = backtrace_create_state(nullptr, 1, ignore, nullptr);
    return state;
  }

  static void ignore(void* /*self*/, const char* /*message*/, int /*code*/) {}

  static int on_line(void* self, std::uintptr_t /*address*/, const char* file, int line,
                     const char* function) {
    if (file != nullptr) {
      static_cast<Symbolizer*>(self)->add(function ? demangle(function) : "?",
                                          fmt::format(" at {}:{}", file, line));
    }
    return 0;
  }

  static void on_symbol(void* self, std::uintptr_t /*address*/, const char* symbol,
                        std::uintptr_t /*start*/, std::uintptr_t /*size*/) {
    if (symbol != nullptr) static_cast<Symbolizer*>(self)->add(demangle(symbol), "");
  }

  void add(std::string name, const std::string& place) {
    ++frames_;
    if (name.starts_with("_Unwind_") || name.ends_with("__cxa_throw")) {
      // The frames so far were the search for a handler.
      text_.clear();
      shown_ = 0;
      return;
    }
    if (name.starts_with("uvcoll::detail::")) return;
    if (name.size() > longest_name) name.replace(longest_name, std::string::npos, "...");
    text_ += fmt::format("\n  #{} {}{}", shown_++, name, place);
  }

  std::string text_;
  int frames_ = 0;
  int shown_ = 0;
};

}  // namespace

std::string describe(std::span<const std::uintptr_t> trace) { return Symbolizer().describe(trace); }

#endif

}  // namespace uvcoll::detail
