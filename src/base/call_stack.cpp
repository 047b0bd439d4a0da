#include "base/call_stack.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <unwind.h>

#include <csignal>
#include <cstdlib>

namespace uvcoll::detail {
namespace {

/// In a program that is not position-independent, a function's address may be only a stub's.
const void* const libc_exit = ::dlsym(RTLD_NEXT, "exit");
const void* const libc_finalize = ::dlsym(RTLD_NEXT, "__cxa_finalize");
const void* const libc_dlclose = ::dlsym(RTLD_NEXT, "dlclose");

template <class Test>
bool any_frame(Test matches) noexcept {
  struct Search {
    Test matches;
    bool found = false;
  } search{matches};
  const auto visit = [](_Unwind_Context* frame, void* argument) {
    auto& state = *static_cast<Search*>(argument);
    state.found = state.matches(frame);
    return state.found ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(visit, &search);
  return search.found;
}

template <class Function>
bool is_running(Function* function, const void* in_libc) noexcept {
  return any_frame([=](_Unwind_Context* frame) {
    const _Unwind_Ptr start = _Unwind_GetRegionStart(frame);
    return start == reinterpret_cast<_Unwind_Ptr>(function) ||
           (start != 0 && start == reinterpret_cast<_Unwind_Ptr>(in_libc));
  });
}

}  // namespace

bool exit_is_running() noexcept { return is_running(&::exit, libc_exit); }

bool unloading_is_running() noexcept { return is_running(&abi::__cxa_finalize, libc_finalize); }

bool dlclose_is_running() noexcept { return is_running(&::dlclose, libc_dlclose); }

bool signal_handler_is_running() noexcept {
  return any_frame([](_Unwind_Context* frame) {
    int interrupted = 0;
    _Unwind_GetIPInfo(frame, &interrupted);
    return interrupted != 0;
  });
}

bool signal_handler_is_exiting() noexcept {
  sigset_t blocked{};
  ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  return ::sigisemptyset(&blocked) == 0 && signal_handler_is_running() && exit_is_running();
}

}  // namespace uvcoll::detail
