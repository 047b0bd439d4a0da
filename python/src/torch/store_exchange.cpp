#include "torch/store_exchange.hpp"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <thread>

#include "common/interpreter.hpp"

namespace uvcoll::python {
namespace {

using namespace std::chrono_literals;

std::string unique_key() {
  std::random_device random;
  return c10::str("uvcoll/", std::hex, random(), random(), random());
}

std::string question_of(int rank) { return c10::str("uvcoll/asks/", rank); }

}  // namespace

StoreExchange::StoreExchange(c10d::Store& store, int rank, int world,
                             std::chrono::milliseconds timeout)
    : store_(store), rank_(rank), world_(world), timeout_(timeout) {
  if (rank != 0) return;
  prefix_ = unique_key();
  answered_.resize(static_cast<std::size_t>(world));
}

std::string StoreExchange::key_of(int rank) const {
  return c10::str(prefix_, "/", round_, "/", rank);
}

bool StoreExchange::is_overdue() const {
  const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - began_;
  return timeout_ > 0ms && waited > timeout_;
}

/// The store's own waits answer no Ctrl-C, and do not tell who is missing.
template <class FindMissing>
void StoreExchange::poll(FindMissing find_missing) const {
  for (std::chrono::microseconds pause = 50us;;
       pause = std::min<decltype(pause)>(2 * pause, 20ms)) {
    const bool is_last_look = is_overdue();
    const std::vector<int> missing = find_missing();
    if (missing.empty()) return;
    if (is_last_look) {
      throw TimeoutError(
          c10::str(missing.size() == 1 ? "rank " : "ranks ", c10::Join(", ", missing),
                   " did not join the process group within ", timeout_.count(), " ms"));
    }
    std::this_thread::sleep_for(pause);
    check_signals();
  }
}

void StoreExchange::ask_for_prefix() {
  const std::string answer = unique_key();
  store_.set(question_of(rank_), answer);
  poll([&] { return store_.check({answer}) ? std::vector<int>() : std::vector{0}; });
  prefix_ = store_.get_to_str(answer);
}

void StoreExchange::answer(int rank) {
  if (!store_.check({question_of(rank)})) return;
  const std::string question = store_.get_to_str(question_of(rank));
  if (std::exchange(answered_[static_cast<std::size_t>(rank)], question) != question) {
    store_.set(question, prefix_);
  }
}

std::vector<std::string> StoreExchange::operator()(const std::string& mine) {
  if (world_ == 1) return {mine};
  if (prefix_.empty()) ask_for_prefix();
  store_.set(key_of(rank_), mine);

  std::vector<int> missing(static_cast<std::size_t>(world_));
  std::iota(missing.begin(), missing.end(), 0);
  std::vector<std::string> keys;
  std::ranges::transform(missing, std::back_inserter(keys),
                         [this](int rank) { return key_of(rank); });
  const bool answers = rank_ == 0 && round_ == 0;
  poll([&] {
    if (store_.check(keys)) return std::vector<int>();
    // Asking for each rank on every rank would swamp the store of a large job.
    if (answers || is_overdue()) {
      std::erase_if(missing, [this](int rank) { return store_.check({key_of(rank)}); });
    }
    if (answers) std::ranges::for_each(missing, [this](int rank) { answer(rank); });
    return missing;
  });

  ++round_;
  std::vector<std::string> texts;
  for (const auto& text : store_.multiGet(keys)) texts.emplace_back(text.begin(), text.end());
  return texts;
}

}  // namespace uvcoll::python
