// What `uvcoll run` gives a rank: the ticket in its environment, and the grant that it asks for.

#include "fuzz/input.hpp"
#include "join/launchers/launch_handoff.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

void read_damaged_ticket(Input& input) {
  const std::string sound = write_ticket({0xfeed, 3, 4});
  const std::string text = input.damage(sound);
  Ticket ticket{};
  try {
    ticket = read_ticket(text);
  } catch (const Error& error) {
    expect(text != sound, "a sound ticket is accepted");
    expect(is_printable(error.what()), "an error is safe to print");
    return;
  }
  expect(ticket.rank >= 0 && ticket.rank < ticket.world && ticket.world <= max_ranks,
         "the rank is in range");
  const Ticket again = read_ticket(write_ticket(ticket));
  expect(again.supervisor == ticket.supervisor && again.rank == ticket.rank,
         "it reads back as itself");
}

void read_damaged_grant(Input& input) {
  static const JobId job = new_job_id();
  auto [ours, theirs] = socket_pair();
  Channel supervisor(share(std::move(ours)));
  Channel rank(share(std::move(theirs)));
  send_grant(supervisor, {job, 1, 2, listen_as(job, 1), socket_pair().first});
  Channel::Frame frame = *rank.receive();

  const std::uint8_t kind_change = input.number() % 4U;
  const std::size_t lost = input.number() % 3U;
  const Encoded sound(frame.payload.begin(), frame.payload.end());
  const Encoded payload = input.damage(sound);
  frame.kind ^= kind_change;
  frame.payload = payload;
  frame.descriptors.resize(frame.descriptors.size() - lost);
  try {
    const RankSetup setup = read_grant(frame);
    expect(setup.job == job && setup.listener && setup.supervisor, "it has its job's sockets");
    expect(setup.rank < setup.world && setup.world <= max_ranks, "the rank is in the world");
  } catch (const Error&) {
    expect(kind_change != 0 || lost != 0 || payload != sound, "a sound grant is accepted");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  input.number() % 2 == 0 ? read_damaged_ticket(input) : read_damaged_grant(input);
  return 0;
}
