#include "collectives/signature.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "collectives/names.hpp"

namespace uvcoll::detail {

std::uint8_t Tuning::packed() const noexcept {
  return static_cast<std::uint8_t>(static_cast<unsigned>(mode) |
                                   (static_cast<unsigned>(algorithm) << 2U) |
                                   (static_cast<unsigned>(transport) << 5U));
}

Tuning Tuning::unpack(std::uint8_t packed) noexcept {
  const unsigned bits = packed;
  return {static_cast<Mode>(bits & 3U), static_cast<Algorithm>((bits >> 2U) & 7U),
          static_cast<Transport>(bits >> 5U)};
}

std::string describe(Element element) {
  if (element.type == senders_type) return "an Array";
  if (element.type == opaque_type) return fmt::format("{}-byte values", element.bytes);
  return std::string(name_of(element.type));
}

std::string describe(const Signature& call) {
  std::vector<std::string> details;
  if (call.kind != Kind::barrier && call.kind != Kind::close && call.kind != Kind::split) {
    const std::string what = describe(call.element());
    if (call.count == Signature::exchanged_count) {
      details.push_back(what + " of any length");
    } else if (call.count == Signature::pairwise_count) {
      details.push_back(what);
    } else {
      details.push_back(fmt::format("{} {}", call.count, what));
    }
    if (call.layout != 0)
      details.push_back(fmt::format("uneven counts per rank, of checksum {:08x}", call.layout));
  }
  if (reduces(call.kind)) {
    details.emplace_back(call.op == custom_op ? "custom function" : name_of(call.op));
  }
  if (has_root(call.kind)) details.push_back(fmt::format("root {}", call.root));

  const auto add_unless_default = [&](std::string_view option, auto value) {
    if (value != decltype(value){}) details.push_back(fmt::format("{} {}", option, name_of(value)));
  };
  const Tuning tuning = Tuning::unpack(call.tuning);
  add_unless_default("algorithm", tuning.algorithm);
  add_unless_default("mode", tuning.mode);
  add_unless_default("transport", tuning.transport);
  return fmt::format("{}({})", name_of(call.kind), fmt::join(details, ", "));
}

}  // namespace uvcoll::detail
