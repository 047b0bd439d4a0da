// Frames on a control channel, arriving in pieces.

#include "fuzz/input.hpp"
#include "transport/control/channel.hpp"
#include "transport/control/local_socket.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  auto [near_end, far_end] = socket_pair();
  Channel channel(share(std::move(near_end)));
  for (const std::size_t length : {0U, 5U, 40U}) channel.send(1, Encoded(length));
  const std::size_t piece = 1U + input.number();
  Encoded stream = input.damage(read_all(far_end));
  stream.resize(std::min(stream.size(), 1 * KiB));

  // Every frame that is accepted is sent back, and so must reproduce the stream.
  Encoded echoed;
  try {
    for (Bytes rest = stream; !rest.empty(); rest = rest.subspan(std::min(piece, rest.size()))) {
      expect(write_all(far_end.get(), rest.first(std::min(piece, rest.size()))),
             "the socket takes it");
      while (const auto frame = channel.receive()) {
        channel.send(frame->kind, frame->payload);
        append(echoed, read_all(far_end));
      }
    }
  } catch (const Error&) {
    expect(echoed.size() < stream.size(), "only bytes that are no frame are refused");
  }
  expect(std::ranges::mismatch(echoed, stream).in1 == echoed.end(), "frames are cut correctly");
  return 0;
}
