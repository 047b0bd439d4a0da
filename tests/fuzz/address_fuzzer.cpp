// "HOST:PORT", as a user gives it to `connect`. Parsing looks no name up.

#include <fmt/format.h>

#include <array>

#include "fuzz/input.hpp"
#include "join/rendezvous/host_and_port.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  constexpr std::array examples{"node-0.example:29500", " 10.0.0.1:1\r\n", "[fd00::1]:65535"};
  const std::string_view sound = examples.at(input.number() % examples.size());
  const std::string text = input.damage(sound);
  expect(text.find(split_master_address(text).host) != std::string::npos,
         "as MASTER_ADDR, it has a host that is part of it");
  HostAndPort address{};
  try {
    address = parse_host_and_port(text);
  } catch (const UsageError& error) {
    expect(text != sound, "a sound address is accepted");
    expect(is_printable(error.what()), "an error is safe to print");
    return 0;
  }
  const auto& [host, port] = address;
  expect(port != 0 && !host.empty() && is_printable(host), "it has a host and a port");
  const bool v6 = host.find(':') != std::string::npos;
  const std::string start = v6 ? fmt::format("[{}]:", host) : host + ':';
  expect(text.find(start) != std::string::npos, "the host is the one given");
  const HostAndPort again = parse_host_and_port(start + std::to_string(port));
  expect(again.host == host && again.port == port, "it reads back as itself");
  return 0;
}
