// What a spawned rank reports to its parent: a result, or an exception.

#include <fcntl.h>

#include "fuzz/input.hpp"
#include "launch/rank_report.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

using Value = std::tuple<std::string, Array, std::vector<std::pair<int, std::string>>,
                         std::vector<std::vector<double>>, std::vector<std::tuple<>>>;

Encoded encoded(const Value& value) {
  Encoded bytes;
  encode(bytes, value);
  return bytes;
}

Encoded sound_report(bool threw) {
  const Pipe pipe = Pipe::open(O_NONBLOCK);
  if (threw) {
    report_thrown(pipe.write_end, {"std::runtime_error", "what", {1, 2, 3}});
  } else {
    const Array array(std::vector<std::int16_t>(6), {2, 3});
    report_result(pipe.write_end, encoded({"text", array, {{1, "one"}}, {{1.5}, {}}, {{}, {}}}));
  }
  return read_all(pipe.read_end);
}

/// Nothing if the bytes are refused.
std::optional<Encoded> recoded(const Encoded& bytes) {
  try {
    Reader reader(bytes);
    return encoded(decode<Value>(reader));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  static const std::array sound{sound_report(false), sound_report(true)};
  const Encoded report = input.damage(sound[input.number() % 2U]);
  if (holds_result(report)) {
    const std::optional<Encoded> value = recoded(result_in(report));
    expect(value ? recoded(*value) == value : report != sound[0], "a value survives the trip");
  }
  try {
    expect(thrown_in(report) || report != sound[1], "a sound exception is accepted");
  } catch (const Error&) {
    expect(report != sound[1], "a sound exception is accepted");
  }
  return 0;
}
