#include "loop/imports.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>
#include <vector>

namespace uvcoll::detail {

void Import::resolve(Outcome outcome, std::exception_ptr error) noexcept {
  to->quietly([&](Lock& lock) {
    if (copy == nullptr) return;
    FutureState& state = *std::exchange(copy, nullptr);
    to->imports.erase(this);
    state.import.reset();
    to->resolve(lock, state, std::move(outcome), std::move(error));
  });
}

NewImport::NewImport(FutureState& source, const std::shared_ptr<Executor>& to) {
  const auto import = std::make_shared<Import>(Import{source.executor, to, &source, nullptr});
  {
    const Lock lock = source.executor->lock();
    source.outlet = import;
  }
  relay = make_continuation([import](Pending settled) {
    Outcome outcome;
    std::exception_ptr error;
    try {
      Lock lock = import->from->lock();
      std::exchange(import->source, nullptr)->outlet.reset();
      lock.unlock();
      outcome = settled.take();
    } catch (...) {
      error = std::current_exception();
    }
    import->resolve(std::move(outcome), std::move(error));
  });

  Lock lock = to->lock();
  import->copy = &to->new_future();
  import->copy->import = import;
  copy = Pending(import->copy);
  to->imports.insert(import.get());
  // Whoever drives has one more thing to look after.
  to->completions.wake_sleepers();
  to->schedule(lock);
}

Deadline poll_sources(Executor& executor, Lock& lock, Deadline deadline, Poller poller) {
  using namespace std::chrono_literals;
  if (executor.imports.empty() || ContinuationScope::active()) return deadline;
  // The search visits every promise that is awaited, which is too much for each turn of a loop.
  if (poller == Poller::app_loop && !any_job_is_driven_by_callers()) return deadline;

  std::vector<std::shared_ptr<Executor>> sources;
  std::unordered_set<const Executor*> seen{&executor};
  const auto add_sources_of = [&](const Executor& importer) {
    for (const Import* import : importer.imports) {
      if (seen.insert(import->from.get()).second) sources.push_back(import->from);
    }
  };
  add_sources_of(executor);
  lock.unlock();
  // Even if none needs it now, one of them may come to import from one that does.
  auto pause = 50ms;
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile.
  for (std::size_t i = 0; i != sources.size(); ++i) {
    Executor& source = *sources[i];
    Lock held = source.lock();
    if (poller == Poller::app_loop && source.has_app_loop()) continue;
    add_sources_of(source);
    if (source.needs_polling()) pause = std::min(pause, source.poll(held) ? 0ms : 1ms);
  }
  sources.clear();
  lock.lock();
  return earlier(Clock::now() + pause, deadline);
}

}  // namespace uvcoll::detail
