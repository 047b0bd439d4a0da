#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/byte_stream.hpp"
#include "collectives/signature.hpp"

namespace uvcoll::detail {

/// What a blocked transfer is waiting for a peer to do.
struct PeerWait {
  int peer;
  WaitFor what;
  bool on_board = false;
};

/// One rank's links to the others of its group: a stream of bytes each way for each peer.
class Links {
 public:
  /// Makes the link on first use.
  virtual StreamWriter& writer(int peer) = 0;
  /// Null until the peer has made the link.
  virtual StreamReader* reader(int peer) = 0;

 protected:
  ~Links() = default;
};

/// The two links to one peer, as collectives use them: a header before each call's first bytes,
/// and whole elements out of a stream that may split anywhere.
class PeerStream {
 public:
  PeerStream(Links& links, int peer, std::uint64_t& progress)
      : links_(&links), peer_(peer), progress_(&progress) {}

  [[nodiscard]] bool has_sent_header(const Signature& call) const {
    return header_sent_for_ == call.sequence;
  }
  [[nodiscard]] bool has_read_header(const Signature& call) const {
    return header_read_for_ == call.sequence;
  }

  /// Writes the rest of `header`, unless this call has done so, and then what fits of `body`.
  /// Returns how much of `body` was taken.
  std::size_t write(const Signature& header, Bytes body, ZeroCopy zero_copy) {
    const Bytes head =
        has_sent_header(header) ? Bytes() : bytes_of(header).subspan(header_written_);
    if (head.empty() && body.empty()) return 0;
    if (writer_ == nullptr) writer_ = &links_->writer(peer_);
    const std::size_t taken = writer_->write(head, body, zero_copy);
    *progress_ += taken;
    if (taken < head.size()) {
      header_written_ += taken;
      return 0;
    }
    header_sent_for_ = header.sequence;
    header_written_ = 0;
    return taken - head.size();
  }

  [[nodiscard]] bool awaits_ack() const { return writer_ != nullptr && writer_->awaits_ack(); }

  /// The peer's next header, once it is all there. `payload_bytes` are expected to follow it.
  const Signature* read_header(std::size_t payload_bytes) {
    if (reader_ == nullptr) reader_ = links_->reader(peer_);
    if (reader_ == nullptr) return nullptr;
    // Asking for a small payload as well saves a pipe a system call.
    const std::size_t extra = payload_bytes <= 8 * KiB ? payload_bytes : 0;
    while (header_read_ != sizeof(Signature)) {
      const MutableBytes missing = mutable_bytes_of(header_).subspan(header_read_);
      const Bytes shown = reader_->peek(missing.size() + extra);
      if (shown.empty()) return nullptr;
      const std::size_t count = std::min(shown.size(), missing.size());
      copy_few_bytes(missing.data(), shown.first(count));
      pass(count);
      header_read_ += count;
    }
    return &header_;
  }

  void accept_header() {
    header_read_for_ = header_.sequence;
    header_read_ = 0;
  }

  std::size_t read(MutableBytes into) { return reader_->read(into); }

  /// Shows at least one whole element and at most `most` bytes, or else nothing.
  Bytes peek(std::size_t most, std::size_t element_bytes) {
    while (split_element_.size() != element_bytes) {
      const Bytes shown = reader_->peek(most - split_element_.size());
      if (shown.empty() || (split_element_.empty() && shown.size() >= element_bytes)) return shown;
      const Bytes part = shown.first(std::min(shown.size(), element_bytes - split_element_.size()));
      split_element_.insert(split_element_.end(), part.begin(), part.end());
      pass(part.size());
    }
    return split_element_;
  }

  void consume(std::size_t count) {
    if (split_element_.empty()) {
      reader_->consume(count);
    } else {
      split_element_.clear();
    }
  }

  void acknowledge() { reader_->acknowledge(); }

 private:
  void pass(std::size_t count) {
    reader_->consume(count);
    *progress_ += count;
  }

  Links* links_;
  int peer_;
  std::uint64_t* progress_;
  StreamWriter* writer_ = nullptr;
  StreamReader* reader_ = nullptr;

  std::uint64_t header_sent_for_ = 0;  // The latest call whose header has been written,
  std::uint64_t header_read_for_ = 0;  // and read.
  std::size_t header_written_ = 0;
  std::size_t header_read_ = 0;
  Signature header_;
  std::vector<std::byte> split_element_;
};

}  // namespace uvcoll::detail
