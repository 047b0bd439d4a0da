#include "base/throw_trace.hpp"

#ifdef UVCOLL_STACK_TRACES
#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <span>
#endif

namespace uvcoll::detail {

#ifndef UVCOLL_STACK_TRACES

void start_tracing_throws() {}
StackTrace trace_of_throw(const std::type_info& /*type*/, const void* /*object*/) { return {}; }

#else

namespace {

constexpr int most_frames = 128;

struct Throw {
  const std::type_info* type = nullptr;
  const void* object = nullptr;
  int frames = 0;
  std::array<void*, most_frames> stack{};
};

/// Several, since destructors may throw and catch while the one that matters unwinds.
struct RecentThrows {
  std::atomic<bool> wanted = false;
  std::mutex mutex;
  std::array<Throw, 16> ring;
  std::size_t count = 0;
  Throw base;  // The frames that every trace of the first thread ends with.
};

constinit RecentThrows recent;  // NOLINT(*-non-const-global-variables): the hook has no other.

[[gnu::noinline]] void note_throw(const std::type_info* type, const void* object) noexcept {
  if (!recent.wanted.load(std::memory_order_relaxed)) return;
  Throw noted{type, object};
  noted.frames = ::backtrace(noted.stack.data(), most_frames);
  const std::scoped_lock lock(recent.mutex);
  recent.ring[recent.count++ % recent.ring.size()] = noted;
}

}  // namespace

void start_tracing_throws() {
  recent.base.frames = ::backtrace(recent.base.stack.data(), most_frames);
  recent.wanted = true;
}

StackTrace trace_of_throw(const std::type_info& type, const void* object) {
  const std::scoped_lock lock(recent.mutex);
  for (std::size_t age = 1; age <= std::min(recent.count, recent.ring.size()); ++age) {
    const Throw& noted = recent.ring[(recent.count - age) % recent.ring.size()];
    if (*noted.type != type || (object != nullptr && noted.object != object)) continue;

    constexpr int own_frames = 2;
    const auto stack = std::span(noted.stack).first(static_cast<std::size_t>(noted.frames));
    const auto base =
        std::span(recent.base.stack).first(static_cast<std::size_t>(recent.base.frames));
    const auto end =
        std::mismatch(stack.rbegin(), stack.rend(), base.rbegin(), base.rend()).first.base();
    StackTrace trace;
    for (auto frame = stack.begin() + std::min(own_frames, noted.frames); frame < end; ++frame) {
      trace.push_back(reinterpret_cast<std::uintptr_t>(*frame));
    }
    return trace;
  }
  return {};
}

#endif

}  // namespace uvcoll::detail

#ifdef UVCOLL_STACK_TRACES

// Weak, so that with a static libstdc++ the real one wins and there are simply no traces.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-*, cert-dcl*)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __cxxabiv1::__cxa_throw(
    void* object, std::type_info* type, void (*destroy)(void*)) {
  using Throw = void (*)(void*, std::type_info*, void (*)(void*));
  static const auto real_throw = reinterpret_cast<Throw>(::dlsym(RTLD_NEXT, "__cxa_throw"));
  uvcoll::detail::note_throw(type, object);
  real_throw(object, type, destroy);
  std::abort();
}

#endif
