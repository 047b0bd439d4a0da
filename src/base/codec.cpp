// The parts of the codec that are no templates, and would only slow its header down.

#include <uvcoll/detail/codec.hpp>

#include "base/bytes.hpp"

namespace uvcoll::detail {

void append(Encoded& out, Bytes bytes) { out.insert(out.end(), bytes.begin(), bytes.end()); }

void Codec<std::string>::encode(Encoded& out, const std::string& text) {
  detail::encode<std::uint64_t>(out, text.size());
  append(out, text_bytes(text));
}

std::string Codec<std::string>::decode(Reader& in) {
  const Bytes bytes = in.take(in.length(1));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace uvcoll::detail
