#include "join/launchers/launcher_store.hpp"

#include <fmt/format.h>

#include <uvcoll/errors.hpp>

#include "base/text.hpp"
#include "join/join.hpp"
#include "join/texts.hpp"

namespace uvcoll::detail {
namespace {

/// A read may be a round trip to the launcher. So only rank 0 reads each rank's text, and posts
/// them all again in pages, as long as a value may be, which the others read.
class StoreExchange {
 public:
  StoreExchange(LauncherStore& store, JoiningRank& self) : store_(store), self_(self) {
    // Waiting for latecomers before anything is posted lets a join that timed out be tried again.
    fence();
    while (store_.read(self_.rank, text_key())) ++round_;  // Past those of earlier jobs.
  }

  Texts operator()(const std::string& mine) {
    store_.post(text_key(), mine);
    fence();
    if (self_.rank == 0) post_pages();
    fence();
    Texts texts = read_pages();
    ++round_;
    return texts;
  }

 private:
  static constexpr char end_of_text = '!';  // No text holds one.

  [[nodiscard]] std::string text_key() const { return fmt::format("uvcoll-{}", round_); }
  [[nodiscard]] std::string page_key(std::size_t page) const {
    return fmt::format("uvcoll-{}-page{}", round_, page);
  }

  [[nodiscard]] KeepsWaiting in_time() const {
    return [this] { return self_.timer.keeps_waiting([this] { return explain(); }); };
  }

  [[nodiscard]] std::string explain() const {
    const std::vector<int> missing = store_.absentees();
    return fmt::format("all {} ranks to call init. It has asked the launcher, which {}",
                       self_.world,
                       missing.empty() ? "does not say who has not"
                                       : "has no word yet from " + list_ranks(missing));
  }

  void fence() {
    if (!store_.fence(in_time())) throw_timeout();
  }

  [[noreturn]] void throw_timeout() const {
    const std::vector<int> missing = store_.absentees();
    throw TimeoutError(
        missing.empty()
            ? fmt::format("not all {} ranks came within {}, and the launcher does not say which",
                          self_.world, describe(self_.timer.limit()))
            : fmt::format("{} of {} did not come within {}", list_ranks(missing), self_.world,
                          describe(self_.timer.limit())));
  }

  std::string must_read(int rank, const std::string& key) {
    if (auto value = store_.read(rank, key)) return *value;
    if (auto value = store_.read_late(rank, key, in_time())) return *value;
    if (!in_time()()) throw_timeout();
    throw Error(fmt::format("rank {} did not post {}; is it a uvcoll program?", rank, key));
  }

  void post_pages() {
    std::string all;
    for (int rank = 0; rank != self_.world; ++rank)
      all += must_read(rank, text_key()) + end_of_text;
    for (std::size_t page = 0; page * longest_text < all.size(); ++page) {
      store_.post(page_key(page), all.substr(page * longest_text, longest_text));
    }
  }

  Texts read_pages() {
    Texts texts(1);
    for (std::size_t page = 0; std::ssize(texts) <= self_.world; ++page) {
      for (const char c : must_read(0, page_key(page))) {
        c == end_of_text ? void(texts.emplace_back()) : texts.back().push_back(c);
      }
    }
    texts.pop_back();
    return texts;
  }

  LauncherStore& store_;
  JoiningRank& self_;
  int round_ = 0;
};

}  // namespace

RankSetup join_through(LauncherStore& store, JoiningRank& self) {
  self.check_interface();  // Now, and not only once all have come.
  if (self.world == 1) return {};
  return join(self, StoreExchange(store, self));
}

}  // namespace uvcoll::detail
