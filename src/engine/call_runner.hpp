#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <uvcoll/array.hpp>
#include <vector>

#include "collectives/execution.hpp"
#include "collectives/names.hpp"
#include "engine/context.hpp"
#include "engine/group_members.hpp"
#include "engine/request.hpp"

namespace uvcoll::detail {

/// Takes one collective at a time from its request to the state machine: first an exchange of
/// lengths if they are not known everywhere, then room for the result, then the payload.
class CallRunner : Links {
 public:
  CallRunner(EngineContext& context, const GroupMembers& members);
  CallRunner(const CallRunner&) = delete;
  CallRunner& operator=(const CallRunner&) = delete;

  /// What the other ranks must have posted too.
  [[nodiscard]] Signature signature_of(const Request& request, std::uint64_t sequence) const;

  void trace_on(TraceTrack& track) noexcept { execution_.trace_on(track); }
  void start(Request& request, const Signature& signature);
  /// True once the call has finished.
  bool advance();
  void arm() { execution_.arm(); }

  [[nodiscard]] const Execution& execution() const noexcept { return execution_; }

 private:
  /// What the root of an owning broadcast or scatter tells the others first.
  struct Preamble {
    std::uint64_t count = 0;
    std::uint32_t type = 0;
    std::uint32_t element_bytes = 0;
    std::uint64_t dimensions = 0;
    std::array<std::size_t, Array::max_dimensions> shape{};
  };

  StreamWriter& writer(int peer) override;
  StreamReader* reader(int peer) override;

  void start_length_exchange();
  void finish_length_exchange();
  Extent read_preamble();
  void make_room(std::size_t count);
  void start_payload();
  [[nodiscard]] Chunks chunks_of_payload() const;
  void run(const Call& call, Chunks chunks, Chunks received, bool is_payload);
  void exchange(Kind kind, const void* in, void* out, std::size_t count);
  [[nodiscard]] bool has_result(const Call& call) const;
  [[nodiscard]] bool is_root() const noexcept { return request_->call.peer == members_.rank; }

  EngineContext& context_;
  const GroupMembers& members_;
  Tuning tuning_;  // These two are for choosing plans.
  SharedMemory::Traits host_;
  Execution execution_;
  /// By kind, for lengths and for payloads, so that alternating calls keep their plans.
  std::array<std::array<CachedPlan, static_cast<std::size_t>(Kind::send)>, 2> plans_;

  Request* request_ = nullptr;
  Signature signature_;
  bool exchanging_lengths_ = false;
  Preamble preamble_;
  std::vector<std::size_t> own_counts_;
  std::vector<std::size_t> peer_counts_;
};

}  // namespace uvcoll::detail
