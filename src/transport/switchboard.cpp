#include "transport/switchboard.hpp"

#include <algorithm>
#include <utility>
#include <uvcoll/detail/codec.hpp>

namespace uvcoll::detail {

namespace {

/// Callers that stay silent are dropped, oldest first, once there are this many beyond the world.
constexpr std::size_t spare_lines = 16;

struct Hello {
  JobId job;
  std::uint64_t rank;
};

}  // namespace

Switchboard::Switchboard(Placement placement, Handler handler)
    : job_(placement.job),
      rank_(placement.rank),
      handler_(std::move(handler)),
      routes_(static_cast<std::size_t>(placement.world)) {
  if (placement.listener) listener_ = share(std::move(placement.listener));
  if (placement.supervisor) supervisor_.emplace(std::move(placement.supervisor));
}

void Switchboard::send(int rank, FrameKind kind, Bytes payload,
                       std::vector<SharedDescriptor> descriptors) {
  Channel* channel = nullptr;
  if (rank == Network::supervisor) {
    if (supervisor_) channel = &*supervisor_;
  } else if (Line* line = line_to(rank)) {
    channel = &line->channel;
  }
  if (channel == nullptr) return;
  channel->send(static_cast<std::uint8_t>(kind), payload, std::move(descriptors));
  wants_watching_ = wants_watching_ || !channel->flushed();
}

Switchboard::Line* Switchboard::line_to(int rank) {
  Route& route = routes_[static_cast<std::size_t>(rank)];
  if (route.line == nullptr && !route.gone) {
    route.line = lines_.emplace_back(std::make_unique<Line>(Line{Channel({}), rank})).get();
    const Hello hello{job_, static_cast<std::uint64_t>(rank_)};
    route.line->channel.send(static_cast<std::uint8_t>(FrameKind::hello), bytes_of(hello));
    connect(*route.line, rank);
    wants_watching_ = true;
  }
  return route.line;
}

void Switchboard::connect(Line& line, int rank) {
  Connection connection = connect_to(job_, rank);
  // A rank that has gone is the supervisor's news to break, since it knows why.
  line.dropped = !connection.socket && !connection.try_again;
  line.channel.attach(std::move(connection.socket));
}

bool Switchboard::backed_up(int rank) const {
  const Line* line = routes_[static_cast<std::size_t>(rank)].line;
  return line != nullptr && !line->channel.flushed();
}

bool Switchboard::flushed() const {
  return (!supervisor_ || supervisor_->flushed()) &&
         std::ranges::all_of(
             lines_, [](const auto& line) { return line->dropped || line->channel.flushed(); });
}

void Switchboard::watch(Interests& interests) {
  if (listener_) interests.push_back({listener_});
  if (supervisor_) supervisor_->watch(interests);
  for (const auto& line : lines_) line->channel.watch(interests);
  wants_watching_ = false;
}

void Switchboard::service(std::span<const Descriptor* const> ready) {
  const auto is_ready = [&](const Descriptor* socket) {
    return std::ranges::find(ready, socket) != ready.end();
  };
  // Before hearing that a rank has left, take in whatever it sent.
  const bool supervisor_speaks = supervisor_ && is_ready(supervisor_->socket());
  const std::size_t known = lines_.size();
  if (listener_ && (supervisor_speaks || is_ready(listener_.get()))) accept_callers();

  // By index, since a handler may add lines.
  for (std::size_t i = 0; i != lines_.size(); ++i) {
    Line& line = *lines_[i];
    if (line.channel.socket() == nullptr && line.rank && !line.dropped) connect(line, *line.rank);
    line.channel.flush();
    if (supervisor_speaks || i >= known || is_ready(line.channel.socket())) read(line);
  }
  if (supervisor_) supervisor_->flush();
  if (supervisor_speaks) {
    while (auto frame = supervisor_->receive()) handler_(Network::supervisor, *frame);
  }
  remove_finished_lines();
}

void Switchboard::hang_up() {
  std::ranges::fill(routes_, Route{nullptr, true});
  lines_.clear();
  supervisor_.reset();
  listener_.reset();
}

void Switchboard::accept_callers() {
  while (Descriptor socket = accept_own_user(*listener_)) {
    lines_.push_back(std::make_unique<Line>(Line{Channel(std::move(socket)), std::nullopt}));
  }
}

void Switchboard::read(Line& line) {
  if (!line.rank) identify(line);
  if (!line.rank) return;
  while (auto frame = line.channel.receive()) handler_(*line.rank, *frame);
}

void Switchboard::identify(Line& line) {
  try {
    const std::optional<Channel::Frame> frame = line.channel.receive();
    if (!frame) return;
    Reader::require(frame->kind == static_cast<std::uint8_t>(FrameKind::hello) &&
                    frame->payload.size() == sizeof(Hello));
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
  for (const auto& line : lines_) {
    const bool crowds_out = !line->rank && strangers-- > routes_.size() + spare_lines;
    line->dropped = line->dropped || line->channel.ended() || crowds_out;
    if (!line->dropped || !line->rank) continue;
    Route& route = routes_[static_cast<std::size_t>(*line->rank)];
    if (route.line == line.get()) route = {nullptr, true};
  }
  std::erase_if(lines_, [](const auto& line) { return line->dropped; });
}

}  // namespace uvcoll::detail
