#include "launch/run.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.hpp"
#include "launch/descendants.hpp"
#include "launch/exec_rank.hpp"
#include "launch/exit_report.hpp"
#include "launch/output_forwarder.hpp"
#include "launch/supervisor.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto time_for_last_output = 2s;

class Run {
 public:
  explicit Run(const RunSettings& settings) : settings_(settings), ranks_(settings.ranks) {
    (void)std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the ranks' statuses would be lost.
    std::set<int> caught = settings.forwarded;
    caught.insert({SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGTSTP, SIGCONT});
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) caught.insert(SIGHUP);  // Honours nohup.
    for (const int signal : caught) loop_.catch_signal(signal);
  }

  int run() {
    for (int restarts = 0;; ++restarts) {
      const JobOutcome outcome = attempt(restarts);
      if (output_is_stuck_) {
        say_within(summary_of(outcome) + "uvcoll run: the last output was not read, and is lost\n",
                   time_for_last_output);
        return status_of(outcome);
      }
      say(summary_of(outcome));
      if (!outcome.cause || restarts == settings_.max_restarts) {
        return std::max(status_of(outcome), lost_output_ ? 1 : 0);
      }
      ranks_ = std::max(ranks_ - 1, settings_.min_ranks.value_or(ranks_));
      say(fmt::format("uvcoll run: restart {} of {}, with {} rank{}\n", restarts + 1,
                      settings_.max_restarts, ranks_, ranks_ == 1 ? "" : "s"));
    }
  }

 private:
  using Tell = std::function<void(const std::string&)>;

  JobOutcome attempt(int restarts) {
    // The supervisor's own words go through the forwarder too, so that they never block it.
    Pipe own_words = Pipe::open(O_NONBLOCK);
    std::vector<OutputForwarder::Source> sources;
    sources.push_back({share(std::move(own_words.read_end)), STDERR_FILENO, ""});
    Reception reception(checked_world(ranks_, settings_.survive));
    const Descriptor master_port = reserve_port();
    const Attempt shared{ranks_, restarts,
                         master_port ? std::optional(own_port(master_port)) : std::nullopt,
                         settings_.survive};
    std::vector<RankProcess> ranks;
    ranks.reserve(static_cast<std::size_t>(ranks_));
    for (int rank = 0; rank != ranks_; ++rank) {
      ranks.push_back({start_rank(reception.ticket_for(rank), shared, sources)});
    }
    OutputForwarder forwarder(std::move(sources));
    const auto start_replacement = [&](int rank) {
      std::vector<OutputForwarder::Source> streams;
      Process process = start_rank(reception.ticket_for(rank), shared, streams);
      forwarder.add(std::move(streams));
      return process;
    };
    const Tell tell = [&own_words](const std::string& text) {
      const std::string line = fmt::format("uvcoll run: {}\n", text);
      [[maybe_unused]] const auto written =
          ::write(own_words.write_end.get(), line.data(), line.size());
    };

    Supervisor supervisor(
        loop_, std::move(ranks),
        {.timeout = settings_.timeout,
         .watch = watch_,
         .terminates = true,
         .grace = settings_.grace,
         .find_fault = [](const RankOutcome& outcome) -> std::optional<std::string> {
           return outcome.exit.clean() ? std::nullopt : std::optional(outcome.exit.describe());
         },
         .on_signal = [&](int signal) { on_signal(signal, supervisor, tell); },
         .survival = {settings_.survive, settings_.min_ranks.value_or(1), settings_.replacements,
                      start_replacement, tell}},
        &reception);
    JobOutcome outcome = supervisor.run();
    descendants_.kill_all();
    finish_output(forwarder, outcome);
    lost_output_ = lost_output_ || forwarder.lost_output();
    return outcome;
  }

  Process start_rank(const Ticket& ticket, const Attempt& shared,
                     std::vector<OutputForwarder::Source>& sources) {
    Pipe output = Pipe::open(0);
    Pipe error = Pipe::open(0);
    // Ranks are not the terminal's foreground group, so reading it would stop them.
    const bool reads_input = ticket.rank == 0 && ::isatty(STDIN_FILENO) == 0;
    const StandardStreams streams{reads_input ? STDIN_FILENO : no_input_.get(),
                                  output.write_end.get(), error.write_end.get()};
    Process process = exec_rank(settings_.command, ticket, shared, streams);
    const std::string tag = settings_.tag_output ? fmt::format("[{}] ", ticket.rank) : "";
    sources.push_back({share(std::move(output.read_end)), STDOUT_FILENO, tag});
    sources.push_back({share(std::move(error.read_end)), STDERR_FILENO, tag});
    watch_.read();
    return process;
  }

  void on_signal(int signal, Supervisor& supervisor, const Tell& tell) const {
    if (ends_job(signal)) {
      if (supervisor.interrupt(signal) && settings_.grace > default_grace) {
        tell(fmt::format("the ranks have {} to end; a second signal kills them",
                         describe(*settings_.grace)));
      }
    } else if (settings_.forwarded.contains(signal)) {
      supervisor.forward(signal);
    } else if (signal == SIGUSR1) {
      supervisor.query_all([tell](const std::string& table) { tell("the ranks now:" + table); });
    } else if (signal == SIGTSTP) {
      supervisor.signal_all(SIGSTOP);
      (void)std::raise(SIGSTOP);
    } else {
      supervisor.signal_all(signal);
    }
  }

  /// Waits for a slow reader, unless the job is meant to be over.
  void finish_output(OutputForwarder& forwarder, JobOutcome& outcome) {
    const auto give_up = Clock::now() + time_for_last_output;
    while (!output_is_stuck_ && !forwarder.finish(50ms)) {
      watch_.read();
      loop_.sleep({}, 0ms);
      for (const int signal : loop_.take_signals()) {
        if (ends_job(signal)) outcome.set_interrupt(signal);
      }
      output_is_stuck_ = (outcome.interrupt || outcome.timeout) && Clock::now() >= give_up;
    }
  }

  const RunSettings& settings_;
  int ranks_;
  Stopwatch watch_;
  EventLoop loop_;
  Descendants descendants_;
  Descriptor no_input_ =
      Descriptor::open(::open, "/dev/null", O_RDONLY | O_CLOEXEC).or_throw("open /dev/null");
  bool output_is_stuck_ = false;
  bool lost_output_ = false;
};

}  // namespace

bool ends_job(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

int run_job(const RunSettings& settings) {
  try {
    return Run(settings).run();
  } catch (const CannotExecute& error) {
    say(fmt::format("uvcoll run: {}\n", error.what()));
    return error.status();
  }
}

}  // namespace uvcoll::detail
