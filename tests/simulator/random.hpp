#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>

namespace uvcoll::simulator {

/// SplitMix64. Unlike the standard distributions, it replays a seed alike with every compiler.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111eb;
    return z ^ (z >> 31U);
  }

  template <std::integral T>
  T below(T end) {
    return static_cast<T>(((next() >> 32U) * static_cast<std::uint64_t>(end)) >> 32U);
  }

  template <std::integral T>
  T between(T least, T most) {
    return least + below<T>(most - least + 1);
  }

  /// From 1 to `most`, with every order of magnitude as likely.
  std::size_t magnitude(std::size_t most) {
    const std::size_t end = most >> below(static_cast<std::size_t>(std::bit_width(most)));
    return between((end / 2) + 1, end);
  }

  /// Never, for zero.
  bool one_in(int odds) { return odds != 0 && below(odds) == 0; }

  template <class Range>
  auto among(const Range& choices) {
    return std::data(choices)[below(std::size(choices))];
  }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return among(choices);
  }

  /// An independent sequence for each key, which leaves this one as it is.
  [[nodiscard]] Random fork(std::integral auto key) const {
    return Random(Random(state_ ^ Random(static_cast<std::uint64_t>(key)).next()).next());
  }

 private:
  std::uint64_t state_;
};

}  // namespace uvcoll::simulator
