#include "engine/notices.hpp"

#include <algorithm>
#include <tuple>

namespace uvcoll::detail {
namespace {

/// Keeps a notice within a frame, whatever an exception had to say.
constexpr std::size_t longest_notice_text = 64 * KiB;

// Each notice's fields, in the order in which they travel.

auto fields(Query& q) { return std::tie(q.round, q.group, q.sequence, q.purpose); }
auto fields(Failure& f) { return std::tie(f.type, f.rank, f.message, f.host_is_silent); }
auto fields(Joined& j) { return std::tie(j.encrypts, j.survives); }
auto fields(Departed& d) { return std::tie(d.rank); }
auto fields(Credit& c) { return std::tie(c.group, c.bytes); }
auto fields(Status& s) {
  GroupStatus& g = s.group;
  return std::tuple_cat(fields(s.query),
                        std::tie(s.doing, s.waits_for, s.stalled, s.is_stuck, s.sends_to, g.closing,
                                 g.in_close, g.started, g.finished, g.calls, g.blocked_on,
                                 g.progress, g.messages_posted, g.first_wanted));
}

template <class T>
void write_field(Encoded& out, const T& field) {
  encode(out, field);
}

void write_field(Encoded& out, const std::string& text) {
  encode(out, text.substr(0, longest_notice_text));
}

template <class T>
void read_field(Reader& in, T& field) {
  field = decode<T>(in);
}

/// Not every byte is a `bool`.
void read_field(Reader& in, bool& field) { field = decode<std::uint8_t>(in) != 0; }

template <std::size_t index = 0>
Notice blank_notice(std::size_t wanted) {
  if constexpr (index + 1 < std::variant_size_v<Notice>) {
    if (wanted != index) return blank_notice<index + 1>(wanted);
  }
  Reader::require(wanted == index);
  return Notice(std::in_place_index<index>);
}

bool is_sound(const Notice& notice, int world) {
  const auto is_rank = [world](int rank) { return rank >= 0 && rank < world; };
  if (const auto* status = std::get_if<Status>(&notice)) {
    return std::ranges::all_of(status->waits_for, is_rank) &&
           std::ranges::all_of(status->sends_to, is_rank) &&
           (status->group.blocked_on == GroupStatus::nobody || is_rank(status->group.blocked_on));
  }
  if (const auto* failure = std::get_if<Failure>(&notice)) {
    return is_rank(failure->rank) && failure->type <= Failure::Type::timeout;
  }
  const auto* departed = std::get_if<Departed>(&notice);
  return departed == nullptr || is_rank(departed->rank);
}

}  // namespace

Encoded encode_notice(const Notice& notice) {
  Encoded out;
  encode(out, static_cast<std::uint8_t>(notice.index()));
  std::visit(
      [&](auto body) {
        std::apply([&](auto&... each) { (write_field(out, each), ...); }, fields(body));
      },
      notice);
  return out;
}

Notice decode_notice(Bytes bytes, int world) {
  Reader in(bytes);
  Notice notice = blank_notice(decode<std::uint8_t>(in));
  std::visit(
      [&](auto& body) {
        std::apply([&](auto&... each) { (read_field(in, each), ...); }, fields(body));
      },
      notice);
  Reader::require(in.done() && is_sound(notice, world));
  return notice;
}

}  // namespace uvcoll::detail
