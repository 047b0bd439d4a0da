#include "cli/json.hpp"

#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

namespace uvcoll::cli {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json(nullptr);
}

Json timing_json(const Trial& trial, const std::optional<Timing>& timing, int world) {
  if (!timing) return nullptr;
  const Bandwidth bandwidth = bandwidth_of(trial, *timing, world);
  return {{"time_us", timing->mean_us},     {"algbw_gbps", bandwidth.algorithm},
          {"busbw_gbps", bandwidth.bus},    {"wrong", or_null(timing->wrong)},
          {"median_us", timing->median_us}, {"p99_us", timing->p99_us}};
}

Json overlap_json(const Overlap& overlap) {
  return {{"sleep_ms", overlap_sleep.count()}, {"alone_us", overlap.alone_us},
          {"post_us", overlap.post_us},        {"get_us", overlap.get_us},
          {"exposed_us", overlap.exposed_us},  {"exposed_percent", overlap.exposed_percent()},
          {"wrong", or_null(overlap.wrong)}};
}

Json row_json(const Row& row, int world) {
  Json json{{"size", row.trial.bytes(world)},
            {"count", row.trial.count},
            {"type", row.trial.type_name()},
            {"op", row.trial.op_name()},
            {"iters", row.iterations}};
  if (row.overlap) {
    json["overlap"] = overlap_json(*row.overlap);
  } else {
    json["out_of_place"] = timing_json(row.trial, row.out_of_place, world);
    json["in_place"] = timing_json(row.trial, row.in_place, world);
  }
  return json;
}

Json row_json(const DeadlockStudy& study, const ModesRow& row) {
  Json json{{"size", study.array_bytes(row.chunk_bytes)}, {"chunk_bytes", row.chunk_bytes}};
  for (std::size_t i = 0; i != studied_modes.size(); ++i) {
    const std::optional<double>& time = row.attempts.at(i).time_us;
    json[std::string(to_string(studied_modes.at(i)))] = {{"time_us", or_null(time)},
                                                         {"deadlock", !time.has_value()}};
  }
  return json;
}

}  // namespace

std::string to_json(const Sweep& sweep, const SweepReport& report) {
  Json rows = Json::array();
  for (const Row& row : report.rows) rows.push_back(row_json(row, report.world));
  const Json json{{"command", "bench"},
                  {"version", UVCOLL_VERSION},
                  {"collective", traits_of(sweep.collective).name},
                  {"ranks", report.world},
                  {"cores", report.cores},
                  {"bind", sweep.bind},
                  {"mode", to_string(sweep.options.mode)},
                  {"algorithm", to_string(sweep.options.algorithm)},
                  {"transport", to_string(sweep.options.transport)},
                  {"rows", std::move(rows)},
                  {"wrong", report.wrong}};
  return json.dump(2);
}

std::string to_json(const DeadlockStudy& study) {
  Json rows = Json::array();
  for (const ModesRow& row : study.rows) rows.push_back(row_json(study, row));
  Json first_stall = nullptr;
  if (const auto& stall = study.first_stall) {
    first_stall = {{"size", study.array_bytes(stall->chunk_bytes)},
                   {"chunk_bytes", stall->chunk_bytes},
                   {"cycle", stall->cycle}};
  }
  const Json json{{"command", "deadlock"},   {"version", UVCOLL_VERSION},
                  {"ranks", study.world},    {"pipe_bytes", study.pipe_bytes},
                  {"rows", std::move(rows)}, {"first_stall", std::move(first_stall)}};
  return json.dump(2);
}

}  // namespace uvcoll::cli
