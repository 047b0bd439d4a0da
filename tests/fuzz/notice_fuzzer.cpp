// Notices, and what an engine that is stalled makes of them.

#include "fuzz/lone_rank.hpp"
#include "transport/control/frames.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

Notice sound_notice(std::uint8_t choice) {
  const Query query{.round = 1, .sequence = 1};
  const Signature call{.sequence = 1,
                       .count = 4,
                       .element_bytes = 4,
                       .kind = Kind::all_reduce,
                       .type = DType::float32,
                       .tuning = Tuning{Mode::send_first}};
  switch (choice % 5) {
    case 0:
      return Status{query, "in a call", {1}, {.started = 1, .calls = {call}, .blocked_on = 1}};
    case 1: return query;
    case 2: return Failure{Failure::Type::mismatch, 0, "the cause"};
    case 3: return Departed{0};
    default: return Joined{};
  }
}

void check_round_trip(Bytes bytes) {
  Encoded canonical;
  try {
    canonical = encode_notice(decode_notice(bytes, 2));
  } catch (const Error&) {
    return;
  }
  expect(canonical.size() == bytes.size(), "a notice is all of its bytes");
  expect(encode_notice(decode_notice(canonical, 2)) == canonical, "a notice survives the trip");
}

void check_parcels(Bytes frame) {
  Encoded again;
  try {
    for (const Parcel& parcel : parcels_in(frame, 2)) append_parcel(again, parcel);
  } catch (const Error&) {
    return;
  }
  expect(std::ranges::equal(again, frame), "parcels are all of their frame");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  const int sender = input.number() % 4 == 1 ? Network::supervisor : 0;
  const Encoded sound = encode_notice(sound_notice(input.number()));
  const Encoded notice = input.damage(sound);
  check_round_trip(notice);
  Encoded frame;
  for (const int to : {0, 1}) append_parcel(frame, {sender, to, sound});
  check_parcels(Input(data, size).damage(frame));

  Tape incoming;
  Tape outgoing;
  LoneRank rank(1, {.mode = Mode::send_first, .op_timeout = Watchdog::period}, incoming, outgoing);
  rank.post({Kind::all_reduce, element_of<float>(), {nullptr, 4}}, true);
  rank.post({Kind::recv, element_of<float>()}, true);
  // The second tick starts a query to all ranks, which a status may answer.
  for (int tick = 0; tick != 3; ++tick) {
    if (tick == 2) rank.engine.receive(sender, notice);
    rank.engine.tick(Watchdog::period);
  }
  return 0;
}
