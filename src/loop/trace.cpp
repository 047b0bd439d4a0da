#include "loop/trace.hpp"

#include <fmt/format.h>

#include <iterator>
#include <utility>
#include <vector>

#include "collectives/names.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::size_t most_buffered = 1 * MiB;

/// As a JSON string. Bytes beyond ASCII are replaced, since they need not be UTF-8.
std::string quoted(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    const bool plain = code >= ' ' && code <= '~' && c != '"' && c != '\\';
    json += plain ? std::string(1, c) : fmt::format("\\u{:04x}", code > '~' ? 0xfffd : code);
  }
  return json + '"';
}

std::string error_field(std::string_view error) {
  return error.empty() ? "" : fmt::format(R"(,"args":{{"error":{}}})", quoted(error));
}

/// Perfetto keeps process 0 for the kernel, so rank 0 takes the first number that no rank has.
int process_of(int rank, int world) { return rank == 0 ? world : rank; }

/// Any rank may have to write it, so it says nothing that rank 0 will not.
std::string first_event(int world) {
  return fmt::format(
      R"({{"ph":"M","name":"process_sort_index","pid":{},"args":{{"sort_index":0}}}})",
      process_of(0, world));
}

double microseconds(TraceTrack::Time nanoseconds) {
  return static_cast<double>(nanoseconds) / 1000;
}

std::string message_fields(const Request& request) {
  return fmt::format(R"(,"cat":"message","name":"{}","id2":{{"local":"{}"}})",
                     name_of(request.call.kind), fmt::ptr(&request));
}

}  // namespace

/// Calls hold steps, which hold work and waits. Beginnings are written at once, so a call that
/// never ends still shows.
class Trace::GroupTrack final : public TraceTrack {
 public:
  GroupTrack(Trace& trace, int thread, std::vector<int> members)
      : trace_(trace), thread_(thread), members_(std::move(members)) {}

  void begin_call(std::string_view name, std::string_view description) override {
    steps_ = 0;
    add('B', now(),
        fmt::format(R"(,"cat":"call","name":"{}","args":{{"call":{}}})", name,
                    quoted(description)));
  }

  void begin_step() override {
    const Time time = end_step();
    add('B', time, fmt::format(R"(,"cat":"step","name":"step {}")", steps_++));
  }

  void end_call(std::string_view error) override {
    add('E', end_step(), error_field(error));
    // The application is about to hear of the failure, and may not exit tidily.
    if (!error.empty()) trace_.flush();
  }

  [[nodiscard]] Time now() const override { return trace_.now(); }

  void worked(Work work, Time since, std::uint64_t bytes) override {
    end_wait(since);
    add('X', since,
        fmt::format(R"(,"cat":"work","name":"{}","dur":{:.3f},"args":{{"bytes":{}}})",
                    work == Work::send ? "send" : "receive", microseconds(now() - since), bytes));
  }

  void blocked(PeerWait wait) override {
    if (std::exchange(waiting_, true)) return;
    add('B', now(),
        fmt::format(R"(,"cat":"wait","name":"wait to {}","args":{{"rank":{}}})",
                    wait.what == WaitFor::data ? "receive" : "send",
                    members_[static_cast<std::size_t>(wait.peer)]));
  }

 private:
  void add(char phase, Time time, std::string_view fields) {
    trace_.add(phase, thread_, time, fields);
  }

  void end_wait(Time time) {
    if (std::exchange(waiting_, false)) add('E', time, "");
  }

  Time end_step() {
    const Time time = now();
    end_wait(time);
    if (steps_ != 0) add('E', time, "");
    return time;
  }

  Trace& trace_;
  int thread_;
  std::vector<int> members_;
  std::size_t steps_ = 0;
  bool waiting_ = false;
};

/// A process keeps its file and its row through `regroup`.
Trace::Trace(const std::string& path, const RankSetup& setup, TraceFile::Warn warn)
    : file_(path, setup, warn, first_event(setup.origin().world)),
      process_(process_of(setup.origin().rank, setup.origin().world)),
      warn_(std::move(warn)),
      epoch_(Clock::now() - (std::chrono::system_clock::now() - file_.epoch())) {
  const int rank = setup.origin().rank;
  add('M', 0, 0, fmt::format(R"(,"name":"process_name","args":{{"name":"rank {}"}})", rank));
  add('M', 0, 0, fmt::format(R"(,"name":"process_sort_index","args":{{"sort_index":{}}})", rank));
  flush();
}

std::unique_ptr<TraceTrack> Trace::open_track(const GroupMembers& members) {
  const int thread = ++threads_;
  add('M', thread, 0,
      fmt::format(R"(,"name":"thread_name","args":{{"name":"collectives{}"}})", members.where()));
  return std::make_unique<GroupTrack>(*this, thread, members.job_ranks);
}

void Trace::begin_message(const Request& request, const GroupMembers& members) {
  const Call& call = request.call;
  const std::string rank =
      call.kind == Kind::recv_any ? "" : fmt::format(R"("rank":{},)", members.job_rank(call.peer));
  add('b', 0, now(),
      fmt::format(R"({},"args":{{{}"tag":{}}})", message_fields(request), rank, call.tag));
}

void Trace::end_message(const Request& request) {
  std::string fields = message_fields(request);
  if (request.failure) {
    fields += error_field(request.failure->message);
  } else if (request.call.kind == Kind::recv_any) {
    fields += fmt::format(R"(,"args":{{"source":{}}})", request.received.source);
  }
  add('e', 0, now(), fields);
  if (request.failure && request.failure->type != Failure::Type::cancelled) flush();
}

void Trace::add(char phase, int thread, TraceTrack::Time time, std::string_view fields) {
  fmt::format_to(std::back_inserter(events_),
                 ",\n{{\"ph\":\"{}\",\"pid\":{},\"tid\":{},\"ts\":{:.3f}{}}}", phase, process_,
                 thread, microseconds(time), fields);
  if (events_.size() >= most_buffered) flush();
}

void Trace::flush() {
  if (flush_quietly()) return;
  warn_(
      "UVCOLL_TRACE: the trace ends here; the disk is full, the file cannot be locked, or "
      "another job took it");
}

bool Trace::flush_quietly() {
  const bool fails = !events_.empty() && !ended_ && !file_.append(events_);
  ended_ = ended_ || fails;
  events_.clear();
  return !fails;
}

void Trace::close() {
  flush();
  ended_ = true;
  file_.close();
}

}  // namespace uvcoll::detail
