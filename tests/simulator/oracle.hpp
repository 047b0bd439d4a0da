#pragma once

// What each rank puts into a step and must get out of it, worked out serially.

#include <cstddef>
#include <uvcoll/bounds.hpp>
#include <vector>

#include "simulator/scenario.hpp"

namespace uvcoll::simulator {

using Data = std::vector<std::byte>;

/// By member. A message has one input and no results.
struct Exchange {
  std::vector<Data> inputs;
  std::vector<Data> results;
};

Exchange work_out(const Scenario& scenario, const Step& step);

/// The elements that `from` contributes to a gather, or addresses to `to` in an all-to-all.
std::size_t part_count(const Step& step, int world, int from, int to = 0);

/// How a reduction or a scatter cuts its input.
std::vector<Bounds> chunks_of(const Step& step, int world);

/// What `custom_op` stands for: it adds byte by byte.
void add_bytes(std::byte* out, const std::byte* left, const std::byte* right, std::size_t bytes);

}  // namespace uvcoll::simulator
