#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "collectives/link.hpp"
#include "collectives/signature.hpp"

namespace uvcoll::detail {

/// The two links to one peer, as collectives use them: a header before each call's first bytes,
/// and whole elements out of a stream that may split anywhere.
class Conduit {
 public:
  Conduit(Links& links, int peer, std::uint64_t& progress)
      : links_(&links), peer_(peer), progress_(&progress) {}

  [[nodiscard]] bool has_greeted(const Signature& call) const { return greeted_ == call.sequence; }
  [[nodiscard]] bool has_heard(const Signature& call) const { return heard_ == call.sequence; }

  /// Writes the rest of `header`, unless this call has done so, and then what fits of `body`.
  /// Returns how much of `body` was taken.
  std::size_t write(const Signature& header, Bytes body, Lending lending) {
    const Bytes head = has_greeted(header) ? Bytes() : bytes_of(header).subspan(header_written_);
    if (head.empty() && body.empty()) return 0;
    if (outlet_ == nullptr) outlet_ = &links_->outlet(peer_);
    const std::size_t taken = outlet_->write(head, body, lending);
    *progress_ += taken;
    if (taken < head.size()) {
      header_written_ += taken;
      return 0;
    }
    greeted_ = header.sequence;
    header_written_ = 0;
    return taken - head.size();
  }

  [[nodiscard]] bool on_loan() const { return outlet_ != nullptr && outlet_->on_loan(); }

  /// The peer's next header, once it is all there. `payload_bytes` are expected to follow it.
  const Signature* read_header(std::size_t payload_bytes) {
    if (inlet_ == nullptr) inlet_ = links_->inlet(peer_);
    if (inlet_ == nullptr) return nullptr;
    // Asking for a small payload as well saves a pipe a system call.
    const std::size_t extra = payload_bytes <= 8 * KiB ? payload_bytes : 0;
    while (header_read_ != sizeof(Signature)) {
      const MutableBytes missing = mutable_bytes_of(header_).subspan(header_read_);
      const Bytes shown = inlet_->peek(missing.size() + extra);
      if (shown.empty()) return nullptr;
      const std::size_t count = std::min(shown.size(), missing.size());
      copy_few_bytes(missing.data(), shown.first(count));
      pass(count);
      header_read_ += count;
    }
    return &header_;
  }

  void accept_header() {
    heard_ = header_.sequence;
    header_read_ = 0;
  }

  std::size_t read(MutableBytes into) { return inlet_->read(into); }

  /// Shows at least one whole element and at most `most` bytes, or else nothing.
  Bytes peek(std::size_t most, std::size_t element_bytes) {
    while (split_element_.size() != element_bytes) {
      const Bytes shown = inlet_->peek(most - split_element_.size());
      if (shown.empty() || (split_element_.empty() && shown.size() >= element_bytes)) return shown;
      const Bytes part = shown.first(std::min(shown.size(), element_bytes - split_element_.size()));
      split_element_.insert(split_element_.end(), part.begin(), part.end());
      pass(part.size());
    }
    return split_element_;
  }

  void consume(std::size_t count) {
    if (split_element_.empty()) {
      inlet_->consume(count);
    } else {
      split_element_.clear();
    }
  }

  void acknowledge() { inlet_->acknowledge(); }

 private:
  void pass(std::size_t count) {
    inlet_->consume(count);
    *progress_ += count;
  }

  Links* links_;
  int peer_;
  std::uint64_t* progress_;
  Outlet* outlet_ = nullptr;
  Inlet* inlet_ = nullptr;

  std::uint64_t greeted_ = 0;  // The latest call whose header has been written,
  std::uint64_t heard_ = 0;    // and read.
  std::size_t header_written_ = 0;
  std::size_t header_read_ = 0;
  Signature header_;
  std::vector<std::byte> split_element_;
};

}  // namespace uvcoll::detail
