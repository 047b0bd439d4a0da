#include "support/allocator.hpp"

#include <malloc.h>

#include <atomic>
#include <cstdlib>

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZER_OWNS_MALLOC
#endif
#endif

namespace {

constinit std::atomic<support::AllocatorHook> allocator_hook = nullptr;

void note_use(support::AllocatorUse use, const volatile void* memory) {
  const auto hook = allocator_hook.load();
  if (hook != nullptr && memory != nullptr) hook(use, const_cast<void*>(memory));
}

}  // namespace

#if defined(SANITIZER_OWNS_MALLOC) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t),
                                                         void (*)(const volatile void*));
extern "C" size_t __sanitizer_get_current_allocated_bytes();

std::size_t support::allocated_bytes() { return __sanitizer_get_current_allocated_bytes(); }

void support::watch_allocator(AllocatorHook hook) {
  if (allocator_hook.exchange(hook) != nullptr) return;
  __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void* memory, size_t) { note_use(AllocatorUse::allocate, memory); },
      [](const volatile void* memory) { note_use(AllocatorUse::free, memory); });
}

#else

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void* memory);

static void* noted(void* memory) {
  note_use(support::AllocatorUse::allocate, memory);
  return memory;
}

void* malloc(size_t bytes) noexcept { return noted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) noexcept { return noted(__libc_calloc(count, bytes)); }
void* realloc(void* memory, size_t bytes) noexcept { return noted(__libc_realloc(memory, bytes)); }
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return noted(__libc_memalign(alignment, bytes));
}
void free(void* memory) noexcept {
  note_use(support::AllocatorUse::free, memory);
  __libc_free(memory);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

std::size_t support::allocated_bytes() {
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  return static_cast<std::size_t>(heap.uordblks) + static_cast<std::size_t>(heap.hblkhd);
}

void support::watch_allocator(AllocatorHook hook) { allocator_hook = hook; }

#endif
