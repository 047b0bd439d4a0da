// The words that the two ends of a shared-memory ring read from each other.

#include <array>
#include <memory>

#include "fuzz/input.hpp"
#include "transport/shm/shm_ring.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

struct SmallRing {
  ShmRingHeader header;
  std::array<std::byte, 4 * KiB> bulk;
};

void flip(std::atomic<std::uint64_t>& word, Input& input) { word ^= input.number<std::uint64_t>(); }

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  const auto memory = std::make_unique<SmallRing>();
  ShmRingHeader& header = memory->header;
  const MutableBytes bytes = mutable_bytes_of(*memory);
  ShmRingWriter writer(bytes, [] {});
  ShmRingReader reader(bytes, [] {});
  Encoded buffer(UINT16_MAX);
  try {
    while (!input.empty()) {
      const std::uint8_t action = input.number() % 8;
      if (action == 0) {
        flip(header.cells[input.number() % ShmRingHeader::cell_count].word, input);
      } else if (action == 1) {
        flip(input.number() % 2 == 0 ? header.cells_read : header.bulk_read, input);
      } else if (action < 5) {
        const Bytes head = Bytes(buffer).first(input.number());
        const Bytes body = Bytes(buffer).first(input.number<std::uint16_t>());
        expect(writer.write(head, body, ZeroCopy::allowed) <= head.size() + body.size(),
               "a write takes no more than it was given");
      } else if (const Bytes shown = reader.peek(input.number<std::uint16_t>()); !shown.empty()) {
        expect(shown.data() >= bytes.data() && &shown.back() <= &bytes.back(),
               "what is shown lies within the ring");
        reader.consume(shown.size());
      }
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
