#include "launch/throw_trace.hpp"

// libstdc++ asks the `type_info` of each catch clause whether it matches, before it unwinds
// anything. So a clause whose type has a `type_info` of our own making gets to see the whole stack,
// and no other throw in the process is touched.
#if defined(UVCOLL_STACK_TRACES) && defined(__GLIBCXX__)

#include <unwind.h>

#include <array>
#include <cstddef>
#include <new>
#include <typeinfo>

namespace uvcoll::detail {

/// The compiler leaves its `type_info` to the file that defines the destructor, and none does.
struct AnyThrow {
  virtual ~AnyThrow();
};

namespace {

/// Matches every exception, and notes the stack above `base`.
class TracingTypeInfo : public std::type_info {
 public:
  TracingTypeInfo(StackTrace& trace, const void* base)
      : type_info("N6uvcoll6detail8AnyThrowE"),
        trace_(trace),
        base_(reinterpret_cast<std::uintptr_t>(base)) {
    trace_.reserve(most_frames);  // What is thrown may be a `bad_alloc`.
  }

  bool __do_catch(const type_info* /*thrown*/, void** /*object*/,
                  unsigned /*outer*/) const override {
    _Unwind_Backtrace(note_frame, const_cast<TracingTypeInfo*>(this));
    return true;
  }

 private:
  static constexpr std::size_t most_frames = 128;

  static _Unwind_Reason_Code note_frame(_Unwind_Context* frame, void* info) {
    const auto& self = *static_cast<const TracingTypeInfo*>(info);
    if (_Unwind_GetCFA(frame) > self.base_ || self.trace_.size() == most_frames) {
      return _URC_END_OF_STACK;
    }
    self.trace_.push_back(_Unwind_GetIP(frame));
    return _URC_NO_REASON;
  }

  StackTrace& trace_;
  std::uintptr_t base_;
};

}  // namespace

/// Room for `typeid(AnyThrow)`, under the name that the compiler gives it.
[[gnu::used]] alignas(TracingTypeInfo) std::array<std::byte, sizeof(TracingTypeInfo)> any_throw_info
    asm("_ZTIN6uvcoll6detail8AnyThrowE");

[[gnu::noinline]] Encoded call_traced(const std::function<Encoded(Comm&)>& body, Comm& comm,
                                      StackTrace& trace) {
  new (any_throw_info.data()) TracingTypeInfo(trace, __builtin_frame_address(0));
  try {
    return body(comm);
  } catch (const AnyThrow&) {
    throw;
  }
}

}  // namespace uvcoll::detail

#else

namespace uvcoll::detail {

Encoded call_traced(const std::function<Encoded(Comm&)>& body, Comm& comm, StackTrace& /*trace*/) {
  return body(comm);
}

}  // namespace uvcoll::detail

#endif
