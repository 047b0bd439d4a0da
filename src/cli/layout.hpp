#pragma once

// Where a trial's input and output lie in one rank's buffer, and what the call must leave there.

#include <cstddef>
#include <uvcoll/bounds.hpp>
#include <vector>

#include "cli/collective.hpp"
#include "cli/pattern.hpp"

namespace uvcoll::cli {

/// Elements of the buffer that hold `pattern`, from its element `first` on.
struct Region {
  Bounds where;
  Pattern pattern;
  std::size_t first = 0;
};

struct Layout {
  std::size_t elements;
  Region input;
  Bounds output;
  std::vector<Region> expected;
};

Layout layout_of(const Trial& trial, int rank, int world);

}  // namespace uvcoll::cli
