#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <uvcoll/bounds.hpp>
#include <vector>

namespace uvcoll::detail {

enum class Buffer : std::uint8_t { in, out, scratch };

/// A run of elements in one of a call's buffers.
struct Region {
  Buffer buffer = Buffer::in;
  std::size_t begin = 0;
  std::size_t count = 0;
};

inline Region in(Bounds bounds) { return {Buffer::in, bounds.begin, bounds.size()}; }
inline Region out(Bounds bounds) { return {Buffer::out, bounds.begin, bounds.size()}; }
inline Region scratch(std::size_t begin, std::size_t count) {
  return {Buffer::scratch, begin, count};
}

/// An input of a fold: local memory, or what a peer sends.
struct Operand {
  static constexpr int local = -1;

  Operand(Region given) : region(given) {}  // NOLINT(*-explicit-*): plans read better without.
  explicit Operand(int sender) : peer(sender) {}

  [[nodiscard]] bool remote() const noexcept { return peer != local; }

  int peer = local;
  Region region;
};

inline Operand from(int peer) { return Operand(peer); }

/// Whether a fold adds the last contribution, which is when a mean is divided.
enum class Sum : bool { partial, complete };

inline Sum complete_if(bool last) { return last ? Sum::complete : Sum::partial; }

struct Send {
  int peer;
  Region region;
};

/// Reduces its operands from left to right. With one operand it is a copy, and with none it
/// writes the op's identity.
struct Fold {
  Region into;
  Sum sum;
  Bounds operands;
};

/// What one rank does in one stage of a call: rounds of sends and folds.
///
/// A round's transfers are posted together, and it ends when all have. So within a round each
/// peer is sent to and received from at most once, and nothing that is written is also sent.
/// Each send is matched by exactly one operand of the same length, unless it is empty and not the
/// call's first to that peer: ranks with shorter chunks may have fewer stages.
class Plan {
 public:
  struct Round {
    std::span<const Send> sends;
    std::span<const Fold> folds;
  };

  void clear() noexcept {
    starts_.clear();
    sends_.clear();
    folds_.clear();
    operands_.clear();
    scratch_count_ = 0;
  }

  void next_round() { starts_.push_back({sends_.size(), folds_.size()}); }

  void send(int peer, Region region) { sends_.push_back({peer, region}); }

  void fold(Region into, std::initializer_list<Operand> operands, Sum sum = Sum::partial) {
    folds_.push_back({into, sum, {operands_.size(), operands_.size()}});
    for (const Operand& operand : operands) add_operand(operand);
    if (into.buffer == Buffer::scratch) {
      scratch_count_ = std::max(scratch_count_, into.begin + into.count);
    }
  }

  /// Extends the latest fold.
  void add_operand(const Operand& operand) {
    operands_.push_back(operand);
    ++folds_.back().operands.end;
  }

  void receive(int peer, Region into) { fold(into, {from(peer)}); }
  void copy(Region source, Region into) { fold(into, {source}); }

  [[nodiscard]] std::size_t rounds() const noexcept { return starts_.size(); }
  [[nodiscard]] std::size_t scratch_count() const noexcept { return scratch_count_; }

  [[nodiscard]] Round round(std::size_t index) const noexcept {
    const Start begin = starts_[index];
    const Start end =
        index + 1 == rounds() ? Start{sends_.size(), folds_.size()} : starts_[index + 1];
    return {std::span(sends_).subspan(begin.send, end.send - begin.send),
            std::span(folds_).subspan(begin.fold, end.fold - begin.fold)};
  }

  [[nodiscard]] std::span<const Operand> operands(const Fold& fold) const noexcept {
    return std::span(operands_).subspan(fold.operands.begin, fold.operands.size());
  }

 private:
  struct Start {
    std::size_t send;
    std::size_t fold;
  };

  std::vector<Start> starts_;
  std::vector<Send> sends_;
  std::vector<Fold> folds_;
  std::vector<Operand> operands_;
  std::size_t scratch_count_ = 0;
};

}  // namespace uvcoll::detail
