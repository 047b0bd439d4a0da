#include "engine/multiplexer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/byte_queue.hpp"
#include "engine/messages/envelope.hpp"
#include "engine/notices.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::size_t most_frame_bytes = 128 * KiB;
/// How much one write or read may move before the other calls get a turn.
constexpr std::size_t frame_bytes_per_turn = 512 * KiB;

}  // namespace

struct Multiplexer::FrameHead {
  GroupId group;
  std::uint64_t bytes;  // Zero once the group has closed.
};

/// The writing end of a shared link. A frame that the link takes only part of is finished from a
/// copy, by whichever group writes next, since its own may close meanwhile.
class Multiplexer::Outlet {
 public:
  Outlet(StreamWriter& link, std::uint64_t& progress) : link_(link), progress_(progress) {
    unsent_.keep_memory();
  }

  /// Where the last frame ends, in the bytes that have had to wait.
  [[nodiscard]] std::uint64_t end() const noexcept { return flushed_ + unsent_.front().size(); }

  /// True once all up to `position` has left.
  bool flush_to(std::uint64_t position) {
    if (flushed_ >= position) return true;
    const std::size_t taken = link_.write({}, unsent_.front(), ZeroCopy::forbidden);
    unsent_.pop(taken);
    flushed_ += taken;
    progress_ += taken;
    return flushed_ >= position;
  }

  /// Nothing may be waiting.
  void write_frame(GroupId group, Bytes head, Bytes body) {
    std::array<std::byte, sizeof(FrameHead) + sizeof(MessageHeader)> joined;  // NOLINT(*-init)
    const FrameHead frame{group, head.size() + body.size()};
    copy_bytes(joined.data(), bytes_of(frame));
    copy_bytes(joined.data() + sizeof(frame), head);
    head = Bytes(joined).first(sizeof(frame) + head.size());
    const std::size_t taken = link_.write(head, body, ZeroCopy::forbidden);
    if (taken == head.size() + body.size()) return;
    ++progress_;
    const std::size_t of_head = std::min(taken, head.size());
    unsent_.push(head.subspan(of_head));
    unsent_.push(body.subspan(taken - of_head));
  }

  void prefetch() const { link_.prefetch(); }

  /// It leaves with the next frame, since until then the peer has no cause to read.
  void announce_close(GroupId group) { unsent_.push(bytes_of(FrameHead{group, 0})); }

 private:
  StreamWriter& link_;
  std::uint64_t& progress_;
  ByteQueue unsent_;
  std::uint64_t flushed_ = 0;
};

class Multiplexer::Writer final : public StreamWriter {
 public:
  Writer(Outlet& outlet, GroupId group, std::uint64_t window)
      : outlet_(outlet), group_(group), window_(window) {}

  /// A frame counts as taken only once it has left, so that its group goes on flushing it.
  std::size_t write(Bytes head, Bytes body, ZeroCopy /*zero_copy*/) override {
    const std::size_t offered = head.size() + body.size();
    std::size_t taken = 0;
    while (taken != offered && taken < frame_bytes_per_turn) {
      if (framed_ == 0) {
        if (!outlet_.flush_to(outlet_.end())) break;
        const std::size_t of_head = std::min(taken, head.size());
        const Bytes rest = body.subspan(taken - of_head);
        const Bytes part = rest.first(std::min(rest.size(), most_frame_bytes));
        framed_ = head.size() - of_head + part.size();
        unread_ += framed_;
        outlet_.write_frame(group_, head.subspan(of_head), part);
        frame_end_ = outlet_.end();
      }
      if (!outlet_.flush_to(frame_end_)) break;
      taken += std::exchange(framed_, 0);
    }
    return taken;
  }

  bool awaits_ack() override { return unread_ > window_; }
  void prefetch() const override { outlet_.prefetch(); }

  void on_credit(std::uint64_t bytes) { unread_ -= std::min(bytes, unread_); }
  void announce_close() { outlet_.announce_close(group_); }

 private:
  Outlet& outlet_;
  GroupId group_;
  std::uint64_t window_;
  std::uint64_t unread_ = 0;
  std::size_t framed_ = 0;  // Of what is offered, in a frame that has not been reported as taken.
  std::uint64_t frame_end_ = 0;
};

class Multiplexer::Reader final : public StreamReader {
 public:
  Reader(Network& network, Inlet& inlet, const LinkId& id)
      : network_(network), inlet_(inlet), id_(id) {}

  Bytes peek(std::size_t most) override;
  void consume(std::size_t count) override;
  std::size_t read(MutableBytes into) override;
  void prefetch() const override;

  ByteQueue put_aside;

 private:
  void count_read(std::size_t count) {
    uncredited_ += count;
    if (id_.lane != Lane::collectives || uncredited_ <= network_.shared_link_window() / 4) return;
    network_.send_notice(id_.peer, encode_notice(Credit{id_.group, std::exchange(uncredited_, 0)}));
  }

  Network& network_;
  Inlet& inlet_;
  LinkId id_;
  std::uint64_t uncredited_ = 0;
};

/// The reading end of a shared link.
class Multiplexer::Inlet {
 public:
  Inlet(Multiplexer& owner, StreamReader& given, const LinkId& id)
      : link(given), owner_(owner), id_(id) {}

  /// How many of the link's next bytes are `group`'s, once those of others have been put aside.
  std::size_t turn_of(GroupId group) {
    const std::uint64_t turn_ends = owner_.progress_ + frame_bytes_per_turn;
    while (owner_.progress_ < turn_ends && (frame_.bytes != 0 || read_head())) {
      if (frame_.group == group) return frame_.bytes;
      const Bytes shown = link.peek(frame_.bytes);
      if (shown.empty()) break;
      reader_for(frame_.group).put_aside.push(shown);
      link.consume(shown.size());
      passed(shown.size());
      owner_.progress_ += shown.size();
    }
    return 0;
  }

  void passed(std::size_t count) noexcept { frame_.bytes -= count; }

  Reader& reader_for(GroupId group) {
    const LinkId id{group, id_.lane, id_.peer};
    std::unique_ptr<Reader>& reader = owner_.readers_[id];
    if (!reader) reader = std::make_unique<Reader>(owner_.network_, *this, id);
    return *reader;
  }

  StreamReader& link;

 private:
  bool read_head() {
    while (frame_.bytes == 0) {
      const MutableBytes missing = mutable_bytes_of(next_).subspan(head_read_);
      // Asking for a small frame as well saves a system call.
      const Bytes shown = link.peek(missing.size() + (2 * KiB));
      if (shown.empty()) return false;
      const std::size_t count = std::min(shown.size(), missing.size());
      copy_bytes(missing.data(), shown.first(count));
      link.consume(count);
      head_read_ = (head_read_ + count) % sizeof(next_);
      if (head_read_ != 0) continue;
      frame_ = next_;
      // The peer has seen this rank's close, so a group that is not open is not yet to come.
      if (frame_.bytes == 0 && !owner_.open_.contains(frame_.group)) {
        owner_.readers_.erase({frame_.group, id_.lane, id_.peer});
      }
    }
    return true;
  }

  Multiplexer& owner_;
  LinkId id_;
  FrameHead frame_{};  // What is left of it.
  FrameHead next_{};
  std::size_t head_read_ = 0;
};

Bytes Multiplexer::Reader::peek(std::size_t most) {
  if (!put_aside.empty()) return put_aside.front().first(std::min(most, put_aside.front().size()));
  const std::size_t own = inlet_.turn_of(id_.group);
  return own == 0 ? Bytes() : inlet_.link.peek(std::min(most, own));
}

void Multiplexer::Reader::consume(std::size_t count) {
  if (put_aside.empty()) {
    inlet_.link.consume(count);
    inlet_.passed(count);
  } else {
    put_aside.pop(count);
  }
  count_read(count);
}

std::size_t Multiplexer::Reader::read(MutableBytes into) {
  if (!put_aside.empty()) return StreamReader::read(into);
  const std::size_t own = inlet_.turn_of(id_.group);
  const std::size_t count = own == 0 ? 0 : inlet_.link.read(into.first(std::min(into.size(), own)));
  inlet_.passed(count);
  count_read(count);
  return count;
}

void Multiplexer::Reader::prefetch() const { inlet_.link.prefetch(); }

Multiplexer::Multiplexer(Network& network) : network_(network) {}
Multiplexer::~Multiplexer() = default;

StreamWriter& Multiplexer::writer(GroupId group, const LinkId& link) {
  if (link.group != shared) return network_.writer(link);
  std::unique_ptr<Outlet>& outlet = outlets_[link];
  if (!outlet) outlet = std::make_unique<Outlet>(network_.writer(link), progress_);
  const std::uint64_t window =
      link.lane == Lane::collectives ? network_.shared_link_window() : UINT64_MAX;
  std::unique_ptr<Writer>& writer = writers_[{group, link.lane, link.peer}];
  if (!writer) writer = std::make_unique<Writer>(*outlet, group, window);
  return *writer;
}

StreamReader* Multiplexer::reader(GroupId group, const LinkId& link) {
  StreamReader* const real = network_.reader(link);
  if (link.group != shared || real == nullptr) return real;
  std::unique_ptr<Inlet>& inlet = inlets_[link];
  if (!inlet) inlet = std::make_unique<Inlet>(*this, *real, link);
  return &inlet->reader_for(group);
}

void Multiplexer::release(GroupId group, bool all_have_closed) {
  open_.erase(group);
  auto writer = writers_.lower_bound({group, Lane::collectives, 0});
  for (; all_have_closed && writer != writers_.end() && writer->first.group == group; ++writer) {
    writer->second->announce_close();
  }
  erase_group(writers_, group);
  erase_group(readers_, group);
  network_.release(group);
}

void Multiplexer::on_credit(int peer, GroupId group, std::uint64_t bytes) {
  const auto writer = writers_.find({group, Lane::collectives, peer});
  if (writer != writers_.end()) writer->second->on_credit(bytes);
}

}  // namespace uvcoll::detail
