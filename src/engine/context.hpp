#pragma once

#include <memory>
#include <memory_resource>
#include <optional>
#include <set>
#include <utility>

#include "collectives/board/boards.hpp"
#include "collectives/scratch.hpp"
#include "collectives/signature.hpp"
#include "engine/messages/recycler.hpp"
#include "engine/multiplexer.hpp"
#include "engine/request.hpp"
#include "transport/network.hpp"

namespace uvcoll::detail {

/// What every part of a rank's engine shares.
struct EngineContext {
  void finish(Request& request, SharedFailure failure = nullptr) {
    if (request.packing.is_needed()) request.packing.finish(!failure);
    if (failure) request.failure = std::move(failure);
    finished.push(request);
  }

  Network& network;
  int rank;
  Tuning tuning;
  Multiplexer streams{network};
  std::optional<Boards> boards{};  // If this rank shares memory.
  Scratch::Pool scratch{};
  RequestQueue finished{};
  std::set<int> departed{};
  SharedFailure cancellation = std::make_shared<const Failure>(
      Failure{Failure::Type::cancelled, rank, "this receive has been cancelled"});
  /// Recycles what messages need, so that a steady stream of them allocates nothing.
  std::pmr::unsynchronized_pool_resource pool{{0, 128 * KiB}};
  /// For waiting receives and tiny messages, which can be so many that their memory must go back.
  Recycler recycler{};
};

}  // namespace uvcoll::detail
