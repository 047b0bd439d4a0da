// What an exchange returns in each round of a join, and the items in which a rendezvous carries it.

#include "fuzz/input.hpp"
#include "join/rendezvous/items.hpp"
#include "join/texts.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

constexpr JobId job = 0x1234;
constexpr std::size_t own_rank = 1;

const std::vector<Introduction>& ranks() {
  const auto nonce = [](const char* seed) { return Secret::hash_of({text_bytes(seed)}).hex(); };
  static const std::vector<Introduction> all{{0, 3, false, false, 5, 7, nonce("0")},
                                             {1, 3, false, false, 5, 7, nonce("1")},
                                             {2, 3, false, false, 6, 8, nonce("2")}};
  return all;
}

/// Repeats, drops or adds one text, and then damages one.
Texts spoil(Input& input, Texts texts) {
  const std::string copied = texts[input.number() % texts.size()];
  switch (const std::size_t place = input.number() % texts.size(); input.number() % 8) {
    case 1: texts[place] = copied; break;
    case 2: texts.pop_back(); break;
    case 3: texts.push_back(copied); break;
    default: break;
  }
  std::string& damaged = texts[input.number() % texts.size()];
  damaged = input.damage(damaged);
  return texts;
}

void check_error(std::string_view message) {
  expect(is_printable(message) && message.size() < 2 * longest_text, "an error is safe to print");
  for (const Introduction& rank : ranks()) {
    const std::string& nonce = rank.nonce;
    for (std::size_t at = 0; at != nonce.size(); at += 16) {
      expect(message.find(nonce.substr(at, 16)) == std::string::npos, "an error shows no secret");
    }
  }
}

void read_first_round(Input& input) {
  Texts sound;
  for (const Introduction& rank : ranks()) sound.push_back(write_introduction(rank));
  const Texts texts = spoil(input, sound);
  try {
    const std::vector<Introduction> read = read_introductions(texts, ranks()[own_rank]);
    expect(read.size() == 3 && texts[own_rank] == sound[own_rank], "this rank is among them");
    for (int rank = 0; const Introduction& other : read) {
      expect(other.rank == rank++ && other.world == 3, "they are the world's ranks, in order");
    }
  } catch (const Error& error) {
    expect(texts != sound, "sound texts are accepted");
    check_error(error.what());
  }
}

void read_second_round(Input& input) {
  const PeerAddress address{0, "a host", 80, {*IpAddress::parse("10.0.0.1"), IpAddress()}};
  Texts sound;
  for (const Introduction& rank : ranks()) sound.push_back(write_address(rank.rank, job, address));
  Texts texts = sound;
  if (input.number() % 4 == 1) texts[2] = write_failure(2, "its reason");
  texts = spoil(input, texts);
  try {
    const std::vector<PeerAddress> directory = read_addresses(texts, job, 3, own_rank);
    expect(directory.size() == 3, "each rank has an address");
    for (std::size_t rank = 0; rank != 3; ++rank) {
      expect(texts[rank].ends_with(",0000000000001234"), "each is of this job");
      expect(is_printable(directory[rank].host_name), "a host's name is safe to print");
      expect(texts[rank] != sound[rank] || directory[rank].addresses == address.addresses,
             "an address is the one given");
    }
  } catch (const Error& error) {
    expect(texts != sound, "sound texts are accepted");
    check_error(error.what());
  }
}

void read_third_round(Input& input) {
  Texts sound;
  for (int rank = 0; rank != 3; ++rank)
    sound.push_back(write_findings(rank, job, {{2, 0}, "a, b"}));
  const Texts texts = spoil(input, sound);
  try {
    const std::vector<Findings> all = read_findings(texts, job, 3, own_rank);
    expect(all.size() == 3, "each rank has its findings");
    for (const Findings& findings : all) {
      expect(is_printable(findings.report), "a report is safe to print");
      for (const int rank : findings.blocked) expect(rank >= 0 && rank < 3, "it names only ranks");
    }
  } catch (const Error& error) {
    expect(texts != sound, "sound texts are accepted");
    check_error(error.what());
  }
}

template <class T>
void read_item(Input& input, ItemKind item, const T& value) {
  const Encoded sound = encoded(value);
  const Encoded bytes = input.damage(sound);
  try {
    const T read = item_in<T>({static_cast<std::uint8_t>(item), bytes, {}}, item);
    expect(encoded(read).size() <= bytes.size(), "an item holds no more than was sent");
  } catch (const Error&) {
    expect(bytes != sound, "a sound item is accepted");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  switch (input.number() % 5) {
    case 0: read_first_round(input); break;
    case 1: read_second_round(input); break;
    case 2: read_item(input, ItemKind::texts, TextsItem(IpAddresses(2), Texts(2, "text"))); break;
    case 3: read_third_round(input); break;
    default: read_item(input, ItemKind::refusal, RefusalItem{Refusal::timeout, "why"}); break;
  }
  return 0;
}
