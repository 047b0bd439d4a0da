#include "join/launchers/pmi_reply.hpp"

#include "base/fields.hpp"

namespace uvcoll::detail {

PmiReply::PmiReply(std::string_view line) {
  for (const std::string_view pair : words_of(line)) {
    const std::size_t equals = pair.find('=');
    if (equals == std::string_view::npos) continue;
    values_.emplace(pair.substr(0, equals), pair.substr(equals + 1));
  }
}

std::string_view PmiReply::operator[](std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? std::string_view() : found->second;
}

bool PmiReply::succeeded() const {
  return values_.contains("cmd") && (!values_.contains("rc") || (*this)["rc"] == "0");
}

}  // namespace uvcoll::detail
