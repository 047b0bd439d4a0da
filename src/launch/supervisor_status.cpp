// How the supervisor gathers the table of what its ranks are doing.

#include <utility>

#include "engine/diagnosis/pacing.hpp"
#include "launch/supervisor.hpp"

namespace uvcoll::detail {

void Supervisor::query_all(std::function<void(const std::string&)> show) {
  if (query_round_) finish_query_round();
  const SharedJob& job = newest_job();
  query_round_ = {std::move(show), job, Answers(job->origins().size()),
                  Clock::now() + pacing::time_to_answer(job->world())};
  const Query query{.round = ++query_rounds_};
  for (std::size_t row = 0; const int origin : job->origins()) {
    std::optional<Status>& answer = query_round_->answers[row++];
    if (is_regrouping_ && at(origin).process.running()) {
      const bool waits = at(origin).standing == Standing::waiting;
      answer.emplace().doing =
          waits ? "waits for the others to regroup" : "has not come to regroup";
    } else {
      at(origin).job->tell(rank_of(origin), query);
    }
  }
}

void Supervisor::finish_query_round() {
  std::optional<QueryRound> round = std::exchange(query_round_, std::nullopt);
  if (!round) return;
  for (std::size_t row = 0; const int origin : round->job->origins()) {
    const SupervisedRank& supervised = at(origin);
    const SupervisedJob& job = *supervised.job;
    std::optional<Status>& answer = round->answers[row++];
    if (answer || (supervised.process.running() && job.is_open(rank_of(origin)))) continue;
    answer.emplace().doing = !supervised.process.running()      ? supervised.outcome.exit.describe()
                             : !job.has_joined(rank_of(origin)) ? "has not called uvcoll::init()"
                             : job.failure() && !outcome_.cause ? "has failed"
                                                                : "has closed";
  }
  round->show(status_table(round->answers));
}

void Supervisor::finish_query_round_if_due() {
  if (!query_round_) return;
  bool all_answered = true;
  for (std::size_t row = 0; const int origin : query_round_->job->origins()) {
    all_answered = (query_round_->answers[row++] || !at(origin).process.running()) && all_answered;
  }
  if (all_answered || Clock::now() >= query_round_->deadline) finish_query_round();
}

}  // namespace uvcoll::detail
