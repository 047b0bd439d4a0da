#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/byte_stream.hpp"
#include "simulator/simulation_state.hpp"

namespace uvcoll::simulator {

/// A link that is as awkward as its interface allows, and reports if it is misused.
class FakeLink final : public StreamWriter, public StreamReader {
 public:
  FakeLink(SimulationState& state, int writer, int reader);

  std::size_t write(Bytes head, Bytes body, ZeroCopy zero_copy) override;
  bool awaits_ack() override { return acknowledged_ < zero_copy_end_; }
  Bytes peek(std::size_t most) override;
  void consume(std::size_t count) override;
  void acknowledge() override;

  /// Like a pipe's, it drops all that the reader has not been shown.
  void cancel_zero_copy();

  /// Wakes the waiting rank once `what` has come. False if it is there already.
  bool arm(WaitFor what);
  /// Whether the writer has more to write than the link will ever take, unless it is read.
  [[nodiscard]] bool blocks_writer() const { return refused_ && held() == capacity_; }

  bool writer_released = false;
  bool reader_released = false;

 private:
  struct ZeroCopyBody {
    std::size_t position;
    Bytes memory;
  };

  [[nodiscard]] std::size_t held() const { return buffer_.size() - first_; }
  std::size_t perhaps_fewer(std::size_t count);
  void check_unchanged(std::size_t count);

  SimulationState& state_;
  int writer_;
  int reader_;
  std::size_t capacity_;

  std::vector<std::byte> buffer_;
  std::size_t first_ = 0;
  std::size_t shown_ = 0;
  bool refused_ = false;

  // Positions in the stream.
  std::size_t read_ = 0;
  std::size_t acknowledged_ = 0;
  std::size_t zero_copy_end_ = 0;
  std::vector<ZeroCopyBody> unread_bodies_;

  // The naps that wait for this link.
  std::uint64_t wants_data_ = 0;
  std::uint64_t wants_room_ = 0;
  std::uint64_t wants_ack_ = 0;
};

}  // namespace uvcoll::simulator
