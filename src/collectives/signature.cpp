#include "collectives/signature.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "collectives/names.hpp"

namespace uvcoll::detail {

std::string describe(Element element) {
  if (element.type == senders_type) return "an Array";
  if (element.type == any_type) return "an array";
  if (element.type == bool_type) return "bool";
  if (element.type == complex64_type) return "complex<float>";
  if (element.type == complex128_type) return "complex<double>";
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
  add_unless_default("algorithm", call.tuning.algorithm);
  add_unless_default("mode", call.tuning.mode);
  add_unless_default("transport", call.tuning.transport);
  add_unless_default("order", call.tuning.order);
  return fmt::format("{}({})", name_of(call.kind), fmt::join(details, ", "));
}

}  // namespace uvcoll::detail
