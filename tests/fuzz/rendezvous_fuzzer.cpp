// The items that the rendezvous server and its clients send each other.

#include "fuzz/input.hpp"
#include "join/rendezvous/rendezvous.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

template <class T>
void decode_damaged(Input& input, ItemKind item, const T& value) {
  Encoded sound;
  encode(sound, value);
  const Encoded bytes = input.damage(sound);
  Encoded recoded;
  try {
    encode(recoded, item_in<T>({static_cast<std::uint8_t>(item), bytes, {}}, item));
  } catch (const Error&) {
    expect(bytes != sound, "a sound item is accepted");
  }
  expect(recoded.size() <= bytes.size(), "an item holds no more than was sent");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  const HostItem host{1, "name"};
  const ListenerItem listener{2, IpAddresses(2)};
  switch (const auto item = static_cast<ItemKind>(input.number() % 5)) {
    case ItemKind::host: decode_damaged(input, item, host); break;
    case ItemKind::parameters: decode_damaged(input, item, JobParameters{}); break;
    case ItemKind::listener: decode_damaged(input, item, listener); break;
    case ItemKind::directory:
      decode_damaged(input, item, DirectoryItem(2, {host, listener}));
      break;
    case ItemKind::refusal: decode_damaged(input, item, RefusalItem{1, "why"}); break;
  }
  return 0;
}
