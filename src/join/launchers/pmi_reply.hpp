#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace uvcoll::detail {

/// A launcher's line of PMI-1, such as "cmd=get_result rc=0 value=x".
class PmiReply {
 public:
  /// Words that are no key=value pairs are left out: some launchers put blanks in a message.
  explicit PmiReply(std::string_view line);

  /// Empty if there is no such key.
  [[nodiscard]] std::string_view operator[](std::string_view key) const;
  [[nodiscard]] bool succeeded() const;

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

}  // namespace uvcoll::detail
