// A line that a launcher sends on PMI_FD.

#include "base/fields.hpp"
#include "fuzz/input.hpp"
#include "join/launchers/pmi_reply.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  const std::string line = input.damage("cmd=get_result rc=0 msg=success value=uvcoll,2\n");
  const PmiReply reply(line);
  for (const std::string key : {"cmd", "rc", "value"}) {
    const std::string value(reply[key]);
    expect(value.find_first_of(blank_characters) == std::string::npos,
           "a value is one word, so that it can go into a request");
    expect(value.empty() || line.find((key + '=').append(value)) != std::string::npos,
           "a value is the one that its key had");
  }
  expect(!PmiReply("rc=-1 " + line).succeeded(), "nothing that follows hides a failure");
  const PmiReply answer("cmd=get_result rc=0 value=x " + line);
  expect(answer.succeeded() && answer["value"] == "x", "nothing that follows changes a value");
  return 0;
}
