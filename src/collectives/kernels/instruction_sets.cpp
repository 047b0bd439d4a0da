// Picks the kernels of the widest instruction set that this processor has.

#include <algorithm>
#include <array>
#include <vector>

#include "collectives/kernels/kernels.hpp"

namespace uvcoll::detail {
namespace {

// Highway's own dispatch needs its library, which spends 5 ms on calibrating a timer whenever a
// process starts. That is more than all the rest of a rank's start.
std::vector<InstructionSet> supported_sets() {
  const CompiledSets compiled = compiled_sets();
  std::vector<InstructionSet> sets;
#if defined(__x86_64__) || defined(__i386__)
  __builtin_cpu_init();
  const bool sse4 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul") &&
                    __builtin_cpu_supports("aes");
  // Every processor with these also has the BMI and F16C that Highway counts on.
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                    __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (avx512) sets.push_back(compiled.avx512);
  if (avx2) sets.push_back(compiled.avx2);
  if (sse4) sets.push_back(compiled.sse4);
  std::erase_if(sets, [](const InstructionSet& set) { return set.find_kernel == nullptr; });
#endif
  sets.push_back(compiled.baseline);
  return sets;
}

// Nothing to destroy or to leak: statics may reduce during `exit`, and plugins are unloaded.
constinit std::array<InstructionSet, 4> room_for_sets{};
constinit std::span<InstructionSet> found_sets;

/// At loading, since on first use a fork could leave it half done in the child.
[[gnu::constructor(101)]] void find_sets() {
  const auto end = std::ranges::copy(supported_sets(), room_for_sets.begin()).out;
  found_sets = {room_for_sets.begin(), end};
}

}  // namespace

std::span<InstructionSet> instruction_sets() {
  if (found_sets.empty()) find_sets();  // For a constructor that runs even earlier.
  return found_sets;
}

Kernel find_kernel(DType type, Op op) {
  return instruction_sets().front().find_kernel(type, op, Order::ring);
}

Kernel find_pairwise_kernel(DType type, Op op) {
  const bool rounds = type < DType::int8 && op <= Op::prod;
  return rounds ? instruction_sets().front().find_kernel(type, op, Order::pairwise) : nullptr;
}

Conversions find_conversions(DType type) {
  return instruction_sets().front().find_conversions(type);
}

}  // namespace uvcoll::detail
