// What a rank makes of a client: its hello, and offers of links with any descriptors.

#include <fcntl.h>
#include <sys/mman.h>

#include <array>

#include "fuzz/input.hpp"
#include "transport/system_network.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

SharedDescriptor some_descriptor(std::uint8_t choice) {
  if (choice % 2 == 0) return share(Pipe::open(O_NONBLOCK).read_end);
  Descriptor file = Descriptor::open(::memfd_create, "fuzz", MFD_CLOEXEC).or_throw("make a file");
  const std::size_t size = choice == 3 ? 0 : sizeof(ShmRingHeader) + (choice / 2U * KiB);
  expect(::ftruncate(file.get(), static_cast<off_t>(size)) == 0, "a file can grow");
  return share(std::move(file));
}

/// Hellos and offers both begin with two words. No offer is of a TCP link, which would have the
/// rank call whatever port the fuzzer had made up.
void send_frame(Channel& client, Input& input, JobId job, bool is_first) {
  const auto usual = is_first ? FrameKind::hello : FrameKind::pipe_offer;
  const auto kind = static_cast<std::uint8_t>(static_cast<unsigned>(usual) ^ input.number());
  if (kind == static_cast<std::uint8_t>(FrameKind::tcp_offer)) return;
  const std::array<std::uint64_t, 4> words{is_first ? job : input.number(), input.number()};
  const Bytes sound = bytes_of(words).first(is_first ? 16 : 32);
  const Bytes edits = input.take(input.number() % 16U);
  Input damage(reinterpret_cast<const std::uint8_t*>(edits.data()), edits.size());
  const Encoded payload = damage.damage({sound.begin(), sound.end()});

  std::vector<SharedDescriptor> descriptors(input.number() % (Channel::max_descriptors + 1));
  for (SharedDescriptor& descriptor : descriptors) descriptor = some_descriptor(input.number());
  client.send(kind, payload, std::move(descriptors));
}

void serve_client(Input& input) {
  static const JobId job = new_job_id();
  RankSetup setup{job, 0, 3, listen_as(job, 0)};
  if (input.number() % 2 == 0) setup.host_memory = share(HostMemory::create(3));
  const auto check_rank = [](int rank, const auto&... /*rest*/) {
    expect(rank >= 0 && rank < 3, "what is heard is of a rank of the job");
  };
  SystemNetwork network(std::move(setup), {}, {check_rank, check_rank, check_rank});

  Channel client(share(connect_to(job, 0).socket));
  for (int frames = 0; frames != 8 && !input.empty(); ++frames) {
    send_frame(client, input, job, frames == 0);
  }
  Interests interests;
  network.watch(interests);
  const std::array listener{interests.front().descriptor.get()};
  try {
    network.service(listener);
    for (const Lane lane : {Lane::collectives, Lane::messages}) {
      if (StreamReader* reader = network.reader({0, lane, 1})) {
        expect(reader->peek(64).size() <= 64, "a link shows no more than was asked for");
      }
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
}

std::size_t open_descriptors() {
  std::size_t count = 0;
  for (int fd = 0; fd != 64; ++fd) count += ::fcntl(fd, F_GETFD) >= 0 ? 1U : 0U;
  return count;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  const std::size_t before = open_descriptors();
  serve_client(input);
  expect(open_descriptors() == before, "no descriptor is leaked");
  return 0;
}
