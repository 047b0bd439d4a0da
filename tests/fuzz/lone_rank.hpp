#pragma once

#include <array>
#include <deque>
#include <memory>
#include <new>
#include <vector>

#include "collectives/length_checks.hpp"
#include "engine/engine.hpp"
#include "fuzz/input.hpp"

namespace uvcoll::detail {

/// A link that keeps all that was ever written to it.
struct Tape final : StreamWriter, StreamReader {
  std::size_t write(Bytes head, Bytes body, ZeroCopy /*zero_copy*/) override {
    append(bytes, head);
    append(bytes, body);
    return head.size() + body.size();
  }
  Bytes peek(std::size_t most) override {
    return Bytes(bytes).subspan(position, std::min({most, longest_read, bytes.size() - position}));
  }
  void consume(std::size_t count) override { position += count; }

  Encoded bytes;
  std::size_t position = 0;
  std::size_t longest_read = SIZE_MAX;
};

/// Stands for a machine with little memory, and checks what it is asked for.
class SmallStorage final : public Storage {
 public:
  void* allocate(const Extent& extent) override {
    expect(extent.element.bytes != 0 && extent.count <= max_message_bytes / extent.element.bytes,
           "a length is checked before it is allocated");
    expect(element_count(extent.shape).value_or(SIZE_MAX) == extent.count || extent.shape.empty(),
           "a shape fits its count");
    if (extent.count * extent.element.bytes > 1 * MiB) throw std::bad_alloc();
    return room_.emplace_back(extent.count * extent.element.bytes).data();
  }

 private:
  std::deque<Encoded> room_;
};

/// An engine in a world of two, whose peer is whatever is on the incoming tape.
class LoneRank final : Network {
 public:
  LoneRank(int number, const Options& options, Tape& incoming, Tape& outgoing)
      : rank(number),
        engine(*this, rank, 2, options, [](const std::string& /*warning*/) {}),
        incoming_(incoming),
        outgoing_(outgoing),
        group_(engine.open_group(GroupMembers::whole_job, {0, 1})) {}
  LoneRank(const LoneRank&) = delete;
  LoneRank& operator=(const LoneRank&) = delete;

  ~LoneRank() {
    engine.abandon(Failure());
    advance();
    expect(finished_ == requests_.size(), "every call finishes once");
  }

  /// Gives the call buffers of the lengths that it states.
  void post(Call call, bool owning, const CallLists& lists = {}) {
    call.in.data = buffers_.emplace_back(call.in.count * call.element.bytes).data();
    call.out.data = buffers_.emplace_back(call.out.count * call.element.bytes).data();
    Request& request = requests_.emplace_back();
    Call made = call.with(lists);
    made.owning = owning;
    request.assign(made, owning ? std::make_unique<SmallStorage>() : nullptr);
    engine.post(*group_, request);
  }

  bool advance() {
    const bool moved = engine.advance();
    for (; !engine.finished().empty(); ++finished_) engine.finished().pop();
    return moved;
  }

  const int rank;
  Engine engine;

 private:
  StreamWriter& writer(const LinkId& /*link*/) override { return outgoing_; }
  StreamReader* reader(const LinkId& /*link*/) override { return &incoming_; }
  void release(GroupId /*group*/) override {}
  void cancel_zero_copy() override {}
  void send_notice(int /*rank*/, Bytes notice) override { decode_notice(notice, 2); }
  [[nodiscard]] bool backed_up(int /*rank*/) const override { return false; }

  Tape& incoming_;
  Tape& outgoing_;
  std::deque<Encoded> buffers_;
  std::deque<Request> requests_;
  std::size_t finished_ = 0;
  std::shared_ptr<Group> group_;
};

/// Runs both ranks, and then rank 1 again on a damaged copy of what rank 0 sent. `post_calls` must
/// keep to either collectives or messages, since there is one tape each way.
template <class PostCalls>
void replay_damaged(Input& input, const Options& options, PostCalls post_calls) {
  std::array<Tape, 2> sound;
  {
    LoneRank zero(0, options, sound[1], sound[0]);
    LoneRank one(1, options, sound[0], sound[1]);
    post_calls(zero);
    post_calls(one);
    while (zero.advance() || one.advance()) {
    }
    expect(!one.engine.failure() && !one.engine.busy(), "sound bytes are accepted");
  }
  std::array<Tape, 2> damaged;
  damaged[0].longest_read = 1U + input.number();
  damaged[0].bytes = input.damage(std::move(sound[0].bytes));
  LoneRank one(1, options, damaged[0], damaged[1]);
  post_calls(one);
  while (one.advance()) {
  }
}

}  // namespace uvcoll::detail
