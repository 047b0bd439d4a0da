#include "transport/switchboard.hpp"

#include <algorithm>
#include <utility>
#include <uvcoll/detail/codec.hpp>

namespace uvcoll::detail {

namespace {

/// Callers that stay silent are dropped, oldest first, once there are this many beyond the world.
constexpr std::size_t spare_lines = 16;
/// Few enough that a stopped rank's socket never fills, which TCP would take for a dead host.
constexpr int most_unanswered = 32;

struct Hello {
  JobId job;
  std::uint64_t rank;
};

bool is_kind(const Channel::Frame& frame, FrameKind kind) {
  return frame.kind == static_cast<std::uint8_t>(kind);
}

}  // namespace

Switchboard::Switchboard(Placement& placement, Hooks hooks)
    : job_(placement.job),
      rank_(placement.rank),
      hooks_(std::move(hooks)),
      supervised_(placement.supervisor),
      routes_(static_cast<std::size_t>(placement.world)) {
  if (placement.listener) listener_ = share(std::move(placement.listener));
  if (supervised_) supervisor_.emplace(std::move(placement.supervisor));
}

void Switchboard::send(int rank, FrameKind kind, Bytes payload,
                       std::vector<SharedDescriptor> descriptors) {
  if (rank == Network::supervisor) {
    if (supervisor_) send_on(*supervisor_, kind, payload);
  } else if (Line* line = line_to(rank)) {
    if (kind == FrameKind::notice) ++route_to(rank).unanswered;
    send_on(line->channel, kind, payload, std::move(descriptors));
  }
}

void Switchboard::send_on(Channel& channel, FrameKind kind, Bytes payload,
                          std::vector<SharedDescriptor> descriptors) {
  channel.send(static_cast<std::uint8_t>(kind), payload, std::move(descriptors));
  wants_watching_ = wants_watching_ || !channel.flushed();
}

void Switchboard::spread(Bytes notice) {
  for (const int relative : {(rank_ - 1) / 2, (2 * rank_) + 1, (2 * rank_) + 2}) {
    if (relative != rank_ && relative < std::ssize(routes_)) line_to(relative);
  }
  for (const auto& line : lines_) {
    if (line->rank) send_on(line->channel, FrameKind::notice, notice);
  }
}

Switchboard::Line* Switchboard::line_to(int rank) {
  Route& route = route_to(rank);
  if (route.line == nullptr && !route.gone) {
    route.line = lines_.emplace_back(std::make_unique<Line>(Line{Channel({}), rank})).get();
    send_on(route.line->channel, FrameKind::hello,
            bytes_of(Hello{job_, static_cast<std::uint64_t>(rank_)}));
    if (!hooks_.dial_remote(rank)) connect(*route.line);
  }
  return route.line;
}

void Switchboard::connect(Line& line) const {
  Connection connection = connect_to(job_, *line.rank);
  line.redials = connection.try_again;
  line.dropped = !connection.socket && !connection.try_again;
  if (connection.socket) line.channel.attach(share(std::move(connection.socket)));
}

void Switchboard::attach(int rank, SharedDescriptor socket) {
  if (Line* line = route_to(rank).line) line->channel.attach(std::move(socket));
}

void Switchboard::give_up(int rank, Loss loss) {
  if (Line* line = route_to(rank).line) {
    line->dropped = true;
    line->loss = loss;
  }
}

void Switchboard::add_caller(SharedDescriptor socket) {
  Line& line = *lines_.emplace_back(std::make_unique<Line>(Line{Channel({})}));
  line.channel.attach(std::move(socket));
}

bool Switchboard::backed_up(int rank) const {
  const Route& route = routes_[static_cast<std::size_t>(rank)];
  return route.unanswered >= most_unanswered;
}

bool Switchboard::flushed() const {
  const auto is_flushed = [](const auto& line) { return line->channel.flushed(); };
  return (!supervisor_ || supervisor_->flushed()) && std::ranges::all_of(lines_, is_flushed);
}

void Switchboard::watch(Interests& interests) {
  if (listener_) interests.push_back({listener_});
  if (supervisor_) supervisor_->watch(interests);
  for (const auto& line : lines_) line->channel.watch(interests);
  wants_watching_ = false;
}

void Switchboard::service(std::span<const Descriptor* const> ready) {
  const auto is_ready = [&](const Descriptor* socket) { return is_among(ready, socket); };
  // Before hearing that a rank has left, take in whatever it sent.
  const bool supervisor_speaks = supervisor_ && is_ready(supervisor_->socket());
  if (listener_ && (supervisor_speaks || is_ready(listener_.get()))) {
    while (Descriptor socket = accept_caller(*listener_)) add_caller(share(std::move(socket)));
  }
  // NOLINTNEXTLINE(modernize-loop-convert): a hook may add lines.
  for (std::size_t i = 0; i != lines_.size(); ++i) {
    Line& line = *lines_[i];
    if (line.redials) connect(line);
    line.channel.flush();
    if (supervisor_speaks || !line.rank || is_ready(line.channel.socket())) read(line);
  }
  if (supervisor_) supervisor_->flush();
  if (supervisor_speaks) {
    while (auto frame = supervisor_->receive()) hooks_.on_frame(Network::supervisor, *frame);
  }
  remove_finished_lines();
}

void Switchboard::hang_up() {
  for (const auto& line : lines_) send_on(line->channel, FrameKind::goodbye, {});
  std::ranges::fill(routes_, Route{nullptr, true});
  lines_.clear();
  supervisor_.reset();
  listener_.reset();
}

void Switchboard::read(Line& line) {
  if (!line.rank) identify(line);
  if (!line.rank) return;
  while (auto frame = line.channel.receive()) {
    line.heard = true;
    route_to(*line.rank).unanswered = 0;
    if (is_kind(*frame, FrameKind::goodbye)) {
      line.loss = Loss::left;
    } else {
      hooks_.on_frame(*line.rank, *frame);
    }
  }
}

void Switchboard::identify(Line& line) {
  try {
    const std::optional<Channel::Frame> frame = line.channel.receive();
    if (!frame) return;
    Reader::require(is_kind(*frame, FrameKind::hello) && frame->payload.size() == sizeof(Hello));
    const auto hello = load<Hello>(frame->payload.data());
    Reader::require(hello.job == job_ && hello.rank < routes_.size());
    line.rank = static_cast<int>(hello.rank);
    Route& route = routes_[hello.rank];
    if (route.line == nullptr && !route.gone) route.line = &line;
  } catch (const Error&) {
    line.dropped = true;  // Not one of ours, and no reason to fail the job.
  }
}

void Switchboard::remove_finished_lines() {
  auto strangers = static_cast<std::size_t>(
      std::ranges::count_if(lines_, [](const auto& line) { return !line->rank; }));
  std::vector<std::pair<int, Loss>> losses;
  for (const auto& line : lines_) {
    const bool crowds_out = !line->rank && strangers-- > routes_.size() + spare_lines;
    line->dropped = line->dropped || line->channel.ended() || crowds_out;
    if (!line->dropped || !line->rank) continue;
    Route& route = route_to(*line->rank);
    if (route.line == line.get()) route = {nullptr, true};
    const Loss unannounced = line->heard ? Loss::died : Loss::left;
    losses.emplace_back(*line->rank,
                        line->loss.value_or(line->channel.cut_off() ? Loss::cut_off : unannounced));
  }
  std::erase_if(lines_, [](const auto& line) { return line->dropped; });
  for (const auto& [rank, loss] : losses) hooks_.on_loss(rank, loss);
}

}  // namespace uvcoll::detail
