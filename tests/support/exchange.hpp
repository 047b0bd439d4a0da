#pragma once

#include <cstddef>
#include <string>
#include <uvcoll/uvcoll.hpp>
#include <vector>

namespace support {

/// For a second job among the ranks of `comm`.
inline uvcoll::Exchange exchange_over(uvcoll::Comm& comm) {
  return [&comm](const std::string& mine) {
    const std::vector<char> own(mine.begin(), mine.end());
    const std::vector copies(static_cast<std::size_t>(comm.world()), own);
    std::vector<std::string> texts;
    for (const auto& text : comm.all_to_all(copies).get()) {
      texts.emplace_back(text.begin(), text.end());
    }
    return texts;
  };
}

}  // namespace support
