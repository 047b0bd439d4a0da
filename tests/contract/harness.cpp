#include "contract/harness.hpp"

#include <sys/mman.h>

#include <chrono>
#include <memory>
#include <new>
#include <string_view>
#include <thread>

#include "collectives/names.hpp"
#include "support/catch.hpp"
#include "support/processors.hpp"

namespace contract {

namespace {

using namespace std::chrono_literals;

constexpr std::array transports{Transport::automatic, Transport::pipe, Transport::shm,
                                Transport::tcp};
static_assert(transports.size() == detail::names<Transport>.size());
static_assert(all_algorithms.size() == detail::names<Algorithm>.size());
constexpr auto hang_guard = 240s;
constexpr std::string_view as_on_rank_0 = "(as on rank 0)";

struct Unmap {
  void operator()(Signals* signals) const { ::munmap(signals, sizeof(Signals)); }
};

std::unique_ptr<Signals, Unmap> shared_signals() {
  void* page =
      ::mmap(nullptr, sizeof(Signals), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  return std::unique_ptr<Signals, Unmap>(new (page) Signals{});
}

std::vector<std::vector<Probe::Note>> run(int world, Options options, Signals& signals,
                                          const RankBody& body) {
  options.run_timeout = hang_guard;
  const auto rank = [&](Comm& comm) {
    Probe probe(signals);
    body(comm, probe);
    return probe.take_notes();
  };
  return spawn(world, rank, options);
}

std::string describe_job(int world, const Options& options) {
  std::string text = "world " + std::to_string(world);
  for (const std::string_view choice : {to_string(options.transport), to_string(options.algorithm),
                                        to_string(options.mode), to_string(options.order)}) {
    text.append(", ").append(choice);
  }
  return options.progress == Progress::caller ? text + ", no thread" : text;
}

const char* type_of(const std::exception& error) {
  if (dynamic_cast<const UsageError*>(&error) != nullptr) return "UsageError";
  if (dynamic_cast<const MismatchError*>(&error) != nullptr) return "MismatchError";
  if (dynamic_cast<const PeerError*>(&error) != nullptr) return "PeerError";
  if (dynamic_cast<const DeadlockError*>(&error) != nullptr) return "DeadlockError";
  if (dynamic_cast<const TimeoutError*>(&error) != nullptr) return "TimeoutError";
  if (dynamic_cast<const CancelledError*>(&error) != nullptr) return "CancelledError";
  return "exception";
}

}  // namespace

std::string digest(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return " #" + std::to_string(std::hash<std::string_view>()(text));
}

std::string show(const Array& array) {
  std::string text(to_string(array.dtype()));
  for (const std::size_t length : array.shape()) text += '[' + std::to_string(length) + ']';
  return text + digest(array.bytes());
}

std::string describe(const std::exception_ptr& error) {
  if (!error) return "no error";
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return std::string(type_of(known)) + ": " + known.what();
  }
}

void Probe::context(std::string text) {
  const std::scoped_lock lock(mutex_);
  context_ = std::move(text);
}

void Probe::holds(bool condition, Where where) {
  note(where, condition ? "true" : "false", "true");
}

void Probe::mentions(const std::string& text, const std::string& part, Where where) {
  note(where, text.find(part) == std::string::npos ? text : part, part);
}

void Probe::same_on_all_ranks(std::string seen, Where where) {
  note(where, std::move(seen), std::string(as_on_rank_0));
}

void Probe::note_refusal(const std::string& error, const char* reason, Where where) {
  mentions(error, "UsageError: ", where);
  mentions(error, reason, where);
}

void Probe::await(std::size_t event, int times) const {
  while (signals(event) < times) std::this_thread::sleep_for(200us);
}

void Probe::note(Where where, std::string seen, std::string expected) {
  const std::scoped_lock lock(mutex_);
  notes_.emplace_back(where.file_name() + (':' + std::to_string(where.line())) + ' ' + context_,
                      std::move(seen), std::move(expected));
}

void check_once(int world, Options options, const RankBody& body) {
  INFO(describe_job(world, options));
  const auto notes = run(world, options, *shared_signals(), body);
  REQUIRE(notes.size() == static_cast<std::size_t>(world));
  std::size_t total = 0;
  for (std::size_t rank = 0; rank != notes.size(); ++rank) {
    for (std::size_t i = 0; i != notes[rank].size(); ++i, ++total) {
      const auto& [where, seen, given] = notes[rank][i];
      const std::string& expected = given == as_on_rank_0 ? std::get<1>(notes[0].at(i)) : given;
      INFO("rank " << rank << " at " << where);
      REQUIRE(seen == expected);
    }
  }
  REQUIRE(total != 0);
}

void check(int world, Options options, const RankBody& body) {
  for (const Transport transport : transports) {
    options.transport = transport;
    // `shm` would repeat `automatic`. So it runs as on another processor, and one of short slices.
    using enum detail::Processor;
    const detail::Processor own = detail::this_processor;
    const detail::Processor another = own == early_zen ? other : early_zen;
    const AsIfOn processor(transport == Transport::shm ? another : own);
    check_once(world, options, body);
  }
}

void check(int world, const RankBody& body) { check(world, {}, body); }

void check_with_and_without_thread(int world, const RankBody& body) {
  check(world, {.progress = Progress::thread}, body);
  check(world, {.progress = Progress::caller}, body);
}

std::vector<JobFailure> failures_of(int world, Options options, const RankBody& body) {
  std::vector<JobFailure> failures;
  for (const Transport transport : transports) {
    options.transport = transport;
    INFO(describe_job(world, options));
    const auto signals = shared_signals();
    try {
      run(world, options, *signals, body);
      FAIL("the job succeeded");
    } catch (const RankError& error) {
      failures.push_back({error.rank(), error.what(), describe(error.cause()), signals->front()});
    }
  }
  return failures;
}

}  // namespace contract
