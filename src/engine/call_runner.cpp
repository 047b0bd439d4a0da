#include "engine/call_runner.hpp"

#include <algorithm>
#include <uvcoll/detail/codec.hpp>

#include "collectives/length_checks.hpp"

namespace uvcoll::detail {
namespace {

constexpr Element count_element = element_of<std::size_t>();

bool exchanges_lengths(const Request& request) {
  const Call& call = request.call;
  return request.owns() && call.out.data == nullptr && !reduces(call.kind) &&
         call.kind != Kind::split;
}

/// Zero for the even cut, which is the same call whether or not it is spelled out.
std::uint32_t layout_of(const std::vector<std::size_t>& offsets, int world) {
  const Chunks even(offsets.back(), world);
  std::uint64_t digest = 0;
  bool uneven = false;
  for (int j = 0; j != world; ++j) {
    const std::size_t offset = offsets[static_cast<std::size_t>(j)];
    digest = mix(digest + 1, offset);
    uneven = uneven || offset != even.offset(j);
  }
  return uneven ? static_cast<std::uint32_t>(digest >> 32U) | 1U : 0;
}

}  // namespace

CallRunner::CallRunner(EngineContext& context, const GroupMembers& members)
    : context_(context),
      members_(members),
      tuning_(context.tuning),
      host_(members.board != nullptr ? members.board->traits() : SharedMemory::Traits()),
      execution_(*this, context.scratch, members.world(), context.tuning.mode, members.board) {
  if (members.spans_hosts) tuning_.transport = Transport::tcp;  // The slowest link decides.
}

StreamWriter& CallRunner::writer(int peer) {
  return context_.streams.writer(members_.id, members_.link(Lane::collectives, peer));
}

StreamReader* CallRunner::reader(int peer) {
  return context_.streams.reader(members_.id, members_.link(Lane::collectives, peer));
}

Signature CallRunner::signature_of(const Request& request, std::uint64_t sequence) const {
  const Call& call = request.call;
  Signature signature{sequence,          call.in.count, call.element.bytes, 0, call.peer, call.kind,
                      call.element.type, call.op,       context_.tuning};
  if (exchanges_lengths(request)) {
    signature.count = Signature::exchanged_count;
    if (request.has_shape) {
      signature.type = senders_type;
      signature.element_bytes = 1;
    }
  } else if (call.kind == Kind::all_gather) {
    signature.count = call.out.count;
    if (!request.recv_offsets.empty()) {
      signature.layout = layout_of(request.recv_offsets, members_.world());
    }
  } else if (call.kind == Kind::reduce_scatter && !request.send_offsets.empty()) {
    signature.layout = layout_of(request.send_offsets, members_.world());
  } else if (call.kind == Kind::gather || call.kind == Kind::scatter ||
             call.kind == Kind::all_to_all) {
    signature.count = Signature::pairwise_count;
  }
  return signature;
}

void CallRunner::start(Request& request, const Signature& signature) {
  request_ = &request;
  signature_ = signature;
  exchanging_lengths_ = exchanges_lengths(request);
  if (exchanging_lengths_) {
    start_length_exchange();
    return;
  }
  Call& call = request.call;
  if (request.owns()) {
    if (call.kind == Kind::reduce_scatter) {
      make_room(chunks_of_payload()[members_.rank].size());
    } else if (call.kind == Kind::split) {
      make_room(members_.job_ranks.size());
    } else if (call.kind == Kind::reduce && !is_root()) {
      make_room(0);
    } else {
      call.out = {const_cast<void*>(call.in.data), call.in.count};
    }
  } else if (request.packing.is_needed()) {
    request.packing.pack(call, has_result(call) ? call.out.count : 0, context_.scratch);
  }
  start_payload();
}

bool CallRunner::has_result(const Call& call) const {
  if (call.kind == Kind::broadcast) return !is_root();
  return is_root() || (call.kind != Kind::reduce && call.kind != Kind::gather);
}

bool CallRunner::advance() {
  if (!execution_.advance()) return false;
  if (exchanging_lengths_) {
    exchanging_lengths_ = false;
    finish_length_exchange();
    start_payload();
    return advance();
  }
  return true;
}

void CallRunner::start_length_exchange() {
  const Call& call = request_->call;
  const int world = members_.world();
  if (call.kind == Kind::broadcast || call.kind == Kind::scatter) {
    preamble_ = {call.in.count, static_cast<std::uint32_t>(call.element.type), call.element.bytes,
                 request_->shape.size()};
    std::ranges::copy(request_->shape, preamble_.shape.begin());
    const std::size_t words = request_->has_shape ? sizeof(Preamble) / sizeof(std::uint64_t) : 1;
    exchange(Kind::broadcast, &preamble_, &preamble_, words);
    return;
  }
  own_counts_.assign(1, call.in.count);
  if (call.kind == Kind::all_to_all) {
    const Chunks parts(request_->send_offsets);
    own_counts_.clear();
    for (int j = 0; j != world; ++j) own_counts_.push_back(parts[j].size());
  }
  peer_counts_.assign(members_.job_ranks.size(), 0);
  exchange(call.kind, own_counts_.data(), peer_counts_.data(), peer_counts_.size());
}

/// Lengths travel by a call of their own, with the same root.
void CallRunner::exchange(Kind kind, const void* in, void* out, std::size_t count) {
  const Chunks chunks(count, members_.world());
  run({.kind = kind,
       .element = count_element,
       .in = {in},
       .out = {out},
       .peer = request_->call.peer},
      chunks, chunks, false);
}

void CallRunner::finish_length_exchange() {
  Call& call = request_->call;
  if (call.kind == Kind::scatter) {
    // One with a shape is cut between rows.
    Extent extent = read_preamble();
    Reader::require(!extent.shape.empty());
    std::size_t& rows = preamble_.shape.front();
    rows = Chunks(rows, members_.world())[members_.rank].size();
    extent.count = *element_count(extent.shape);
    call.out = {request_->storage->allocate(extent), extent.count};
  } else if (call.kind != Kind::broadcast) {
    for (const std::size_t count : peer_counts_) check_extent({call.element, count});
    to_offsets(peer_counts_, request_->recv_offsets);
    make_room(request_->recv_offsets.back());
    // Off the root of a gather, the other ranks' lengths stay unknown.
    if (call.kind == Kind::gather && !is_root()) request_->recv_offsets.clear();
  } else if (is_root()) {
    call.out = {const_cast<void*>(call.in.data), call.in.count};
  } else {
    const Extent extent = read_preamble();
    call.out = {request_->storage->allocate(extent), extent.count};
    call.in = {call.out.data, call.out.count};
  }
}

/// What the root has. The call takes on its element.
Extent CallRunner::read_preamble() {
  Element& element = request_->call.element;
  if (request_->has_shape) {
    Reader::require(preamble_.type <= UINT8_MAX && preamble_.dimensions <= Array::max_dimensions);
    element = {preamble_.element_bytes, static_cast<DType>(preamble_.type)};
    check_element(element);
  } else {
    preamble_.dimensions = 1;
    preamble_.shape.front() = preamble_.count;
  }
  const Extent extent{element, preamble_.count,
                      std::span(preamble_.shape).first(preamble_.dimensions)};
  check_shape(extent);
  check_extent(extent);
  return extent;
}

void CallRunner::make_room(std::size_t count) {
  const Extent extent{request_->call.element, count, std::span(&count, 1), peer_counts_};
  check_extent(extent);
  request_->call.out = {request_->storage->allocate(extent), count};
}

void CallRunner::start_payload() {
  const Call& call = request_->call;
  const Chunks chunks = chunks_of_payload();
  const bool uneven_parts = call.kind == Kind::all_to_all && !request_->recv_offsets.empty();
  run(call, chunks, uneven_parts ? Chunks(request_->recv_offsets) : chunks,
      call.kind != Kind::split);
}

Chunks CallRunner::chunks_of_payload() const {
  const Call& call = request_->call;
  const int world = members_.world();
  const auto cut = [world](const std::vector<std::size_t>& offsets, std::size_t total) {
    return offsets.empty() ? Chunks(total, world) : Chunks(offsets);
  };
  // Off the root only a rank's own chunk matters, so let every chunk be as long.
  const auto all_like = [&](std::size_t own) {
    return Chunks(own * members_.job_ranks.size(), world);
  };
  switch (call.kind) {
    case Kind::gather:
      if (!is_root()) return all_like(call.in.count);
      [[fallthrough]];
    case Kind::all_gather:
    case Kind::split: return cut(request_->recv_offsets, call.out.count);
    case Kind::scatter:
      if (!is_root()) return all_like(call.out.count);
      [[fallthrough]];
    default: return cut(request_->send_offsets, call.in.count);
  }
}

void CallRunner::run(const Call& call, Chunks chunks, Chunks received, bool is_payload) {
  CachedPlan& cached = plans_[is_payload ? 1 : 0][static_cast<std::size_t>(call.kind)];
  const bool in_place = call.in.data == call.out.data;
  cached.prepare(call,
                 {.rank = members_.rank,
                  .world = members_.world(),
                  .root = call.peer,
                  .chunks = chunks,
                  .received = received,
                  .in_place = in_place,
                  .nodes = members_.nodes()},
                 tuning_, host_);
  cached.is_payload = is_payload;
  execution_.start(signature_, cached, static_cast<const std::byte*>(call.in.data),
                   static_cast<std::byte*>(call.out.data));
}

}  // namespace uvcoll::detail
