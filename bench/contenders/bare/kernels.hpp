#pragma once

// The bare loops' passes over memory, in the processor's widest vectors.

#include <cstddef>
#include <cstring>

namespace bare {

#if defined(__AVX512F__)
inline constexpr std::size_t vector_bytes = 64;
#elif defined(__AVX__)
inline constexpr std::size_t vector_bytes = 32;
#else
inline constexpr std::size_t vector_bytes = 16;
#endif
using Vector = float __attribute__((vector_size(vector_bytes)));

inline constexpr std::size_t line_floats = 64 / sizeof(float);

template <class T>
T load(const float* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store(float* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

/// Calls `step<T>(i)` for each vector or last float. With `Prefetch`, it also calls `fetch` 1 KiB
/// ahead, but never past the end, where the lines may be ones that another rank is writing.
template <bool Prefetch, class Fetch, class Step>
void sweep(std::size_t count, const Fetch& fetch, const Step& step) {
  constexpr std::size_t ahead = 1024 / sizeof(float);
  std::size_t i = 0;
  for (; i + line_floats <= count; i += line_floats) {
    if (Prefetch && i + ahead < count) fetch(i + ahead);
    for (std::size_t lane = 0; lane != line_floats; lane += sizeof(Vector) / sizeof(float)) {
      step.template operator()<Vector>(i + lane);
    }
  }
  for (; i != count; ++i) step.template operator()<float>(i);
}

/// GCC takes a function that only prefetches for one with no effect, unless it has a statement such
/// as the empty one here.
template <class... Reads>
void prefetch(float* write, const Reads*... reads) {
  __builtin_prefetch(write, 1);
  (__builtin_prefetch(reads), ...);
  asm volatile("");
}

template <bool Prefetch>
void copy(float* out, const float* in, std::size_t count) {
  if constexpr (Prefetch) {
    sweep<true>(
        count, [=](std::size_t i) { prefetch(out + i, in + i); },
        [=]<class T>(std::size_t i) { store(out + i, load<T>(in + i)); });
  } else {
    std::memcpy(out, in, count * sizeof(float));
  }
}

template <bool Prefetch>
void add(float* out, const float* a, const float* b, std::size_t count) {
  sweep<Prefetch>(
      count, [=](std::size_t i) { prefetch(out + i, a + i, b + i); },
      [=]<class T>(std::size_t i) { store(out + i, load<T>(a + i) + load<T>(b + i)); });
}

/// Leaves `slot` + `in` in both `slot` and `out`.
template <bool Prefetch>
void add_in_slot(float* out, float* slot, const float* in, std::size_t count) {
  sweep<Prefetch>(
      count,
      [=](std::size_t i) {
        prefetch(slot + i);
        prefetch(out + i, in + i);
      },
      [=]<class T>(std::size_t i) {
        const T sum = load<T>(slot + i) + load<T>(in + i);
        store(slot + i, sum);
        store(out + i, sum);
      });
}

/// Empties `slot` into `out` and fills it from `in`, so that each of its lines is fetched once.
template <bool Prefetch>
void refill_slot(float* out, float* slot, const float* in, std::size_t count) {
  sweep<Prefetch>(
      count,
      [=](std::size_t i) {
        prefetch(slot + i);
        prefetch(out + i, in + i);
      },
      [=]<class T>(std::size_t i) {
        store(out + i, load<T>(slot + i));
        store(slot + i, load<T>(in + i));
      });
}

}  // namespace bare
