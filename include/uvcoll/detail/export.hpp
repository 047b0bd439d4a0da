#pragma once

// What other shared objects can see of uvcoll.
//
// Each plugin that links the static library has a copy of its own, and must never call into
// another's. So a header that has templates hides them, with `#pragma GCC visibility`, and these
// two macros make the exceptions:
//
//   UVCOLL_EXPORT  for a function or an internal class that libuvcoll.so exports
//   UVCOLL_PUBLIC  for a public class

#if __has_include(<uvcoll/detail/shared.hpp>)  // It comes with libuvcoll.so.
#define UVCOLL_EXPORT __attribute__((visibility("default")))
#define UVCOLL_PUBLIC [[gnu::visibility("default")]]
#elif defined(UVCOLL_BUILDING)
#define UVCOLL_EXPORT
#define UVCOLL_PUBLIC
#else
#define UVCOLL_EXPORT
// Not hidden, or GCC would warn of every class that has one as a member. Protected binds to this
// copy just the same, as does whatever is instantiated with it, such as `std::optional<Comm>`.
#define UVCOLL_PUBLIC [[gnu::visibility("protected")]]
#endif

// For a member of a public class that is made of internals.
#define UVCOLL_HIDDEN [[gnu::visibility("hidden")]]
