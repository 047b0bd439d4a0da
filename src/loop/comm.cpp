#include <algorithm>
#include <uvcoll/comm.hpp>
#include <uvcoll/errors.hpp>

#include "engine/validation.hpp"
#include "loop/group_handle.hpp"

namespace uvcoll {
namespace {

struct ArrayResult final : detail::ContainerResult<Array> {
  using ContainerResult::ContainerResult;

  void* allocate(const detail::Extent& extent) override {
    out = Array::zeros(extent.element.type, {extent.shape.begin(), extent.shape.end()});
    return out->bytes().data();
  }
};

/// What each rank tells the others in a split.
struct SplitEntry {
  int color;
  int key;
  int rank;
  int job_rank;
  detail::BoardAddress board{};
};

/// Makes the group when it is taken. A continuation could too, but would wake the loop's thread.
class SplitResult final : public detail::Result<Comm> {
 public:
  SplitResult(std::shared_ptr<detail::Runtime> runtime, SplitEntry entry)
      : child_(detail::GroupHandle::for_split(std::move(runtime))), own_(entry) {
    own_.board = child_->reserve_board();
  }

  /// The other members will close the group, so it must exist here even if nobody takes it.
  ~SplitResult() override {
    if (child_ && !entries_.empty() && !child_->runtime()->mutex.sealed()) open();
  }

  [[nodiscard]] detail::Call call() const {
    return {.kind = detail::Kind::split,
            .element = detail::element_of<SplitEntry>(),
            .in = {&own_, 1},
            .owning = true};
  }

  /// Every member derives the same id with no further round, even while other groups split too.
  void name_after(detail::GroupId parent, std::uint64_t sequence) {
    using detail::mix;
    id_ = mix(mix(mix(parent, 1), sequence), static_cast<std::uint32_t>(own_.color));
  }

  void* allocate(const detail::Extent& extent) override {
    entries_.assign(extent.count, own_);  // So that this rank is among them even if the call fails.
    return entries_.data();
  }

  Comm take() override {
    open();
    return Comm(std::move(child_));
  }

 private:
  void open() {
    std::erase_if(entries_, [this](const SplitEntry& entry) { return entry.color != own_.color; });
    std::ranges::sort(entries_, {},
                      [](const SplitEntry& entry) { return std::pair(entry.key, entry.rank); });
    std::vector<int> members;
    std::vector<detail::BoardAddress> boards;
    members.reserve(entries_.size());
    boards.reserve(entries_.size());
    for (const SplitEntry& entry : entries_) {
      members.push_back(entry.job_rank);
      boards.push_back(entry.board);
    }
    child_->open(id_, std::move(members), boards);
  }

  std::unique_ptr<detail::GroupHandle> child_;
  SplitEntry own_;
  std::vector<SplitEntry> entries_;
  detail::GroupId id_ = 0;
};

}  // namespace

namespace detail {

PieceList::PieceList(GroupHandle& group) : group_(group) {
  std::unique_ptr<Pieces> spare = group.swap_spare_list(nullptr);
  pieces_ = (spare ? std::move(spare) : std::make_unique<Pieces>()).release();
}

PieceList::~PieceList() {
  pieces_->clear();
  group_.swap_spare_list(std::unique_ptr<Pieces>(pieces_));
}

void PieceList::add(void* data, std::size_t bytes) {
  pieces_->emplace_back(static_cast<std::byte*>(data), bytes);
}

std::span<const std::span<std::byte>> PieceList::all() const noexcept { return *pieces_; }

}  // namespace detail

Comm::Comm(std::unique_ptr<detail::GroupHandle> handle) noexcept : handle_(std::move(handle)) {}
Comm::Comm(Comm&& other) noexcept = default;
Comm& Comm::operator=(Comm&& other) noexcept = default;

Comm::~Comm() {
  if (handle_ && handle_->runtime()->abandon_handle()) detail::leak(std::move(handle_));
}

detail::GroupHandle& Comm::handle() const {
  if (!handle_) throw UsageError("this Comm has been moved from");
  return *handle_;
}

int Comm::rank() const { return handle().group().members().rank; }
int Comm::world() const { return handle().group().members().world(); }
int Comm::origin() const { return handle().runtime()->state.origin.rank; }
bool Comm::is_replacement() const { return handle().runtime()->state.origin.is_replacement; }

Bounds Comm::chunk(std::size_t n) const { return detail::Chunks(n, world())[rank()]; }

std::uint64_t Comm::bytes_sent() const {
  const detail::Lock lock = handle().runtime()->lock();
  return handle().group().bytes_sent();
}

std::pmr::memory_resource* Comm::memory() { return handle().runtime()->heap(); }

detail::Pending Comm::submit(const Call& call, std::unique_ptr<detail::Storage> storage) {
  return handle().post(call, std::move(storage)).pending;
}

/// It is checked, and cut into chunks, as arrays. Then it runs as a call on their numbers.
[[gnu::cold]] detail::Pending Comm::submit_elementwise(Call call, std::size_t numbers,
                                                       std::unique_ptr<detail::Storage> storage) {
  detail::validate(call, rank(), world());
  detail::CallLists lists = call.lists != nullptr ? *call.lists : detail::CallLists();
  std::vector<std::size_t> counts;
  if (call.kind == Kind::reduce_scatter) {
    const detail::Chunks even(call.in.count, world());
    for (int r = 0; r != world(); ++r) {
      const auto given = lists.send_counts;
      counts.push_back(numbers * (given ? (*given)[static_cast<std::size_t>(r)] : even[r].size()));
    }
    lists.send_counts = counts;
  }
  call.element.bytes /= static_cast<std::uint32_t>(numbers);
  call.in.count *= numbers;
  call.out.count *= numbers;
  return submit(call.with(lists), std::move(storage));
}

detail::Pending Comm::submit_array(Call call, Array x) {
  auto storage = std::make_unique<ArrayResult>(std::move(x));
  const Array& array = storage->in;
  // An array that has been moved from has lost its shape too.
  const std::size_t none = 0;
  const auto shape =
      array.size() == 0 && array.shape().empty() ? std::span(&none, 1) : std::span(array.shape());
  call.element = call.kind == Kind::recv ? detail::Element{1, detail::senders_type}
                                         : detail::element_of(array.dtype());
  call.in = {array.bytes().data(), array.size()};
  const bool keeps_shape = call.kind == Kind::send || call.kind == Kind::broadcast;
  return submit(keeps_shape ? call.with({.shape = shape}) : call, std::move(storage));
}

void Comm::set_timeout(std::chrono::milliseconds limit) {
  if (limit.count() < 0)
    throw UsageError("set_timeout: the limit is negative; zero means no limit");
  const detail::Lock lock = handle().runtime()->lock();
  handle().group().members().timeout = limit;
}

Future<void> Comm::barrier() { return post({.kind = Kind::barrier}); }

Future<void> Comm::close() { return post({.kind = Kind::close}); }

Future<Comm> Comm::split(int color, int key) {
  detail::GroupHandle& parent = handle();
  const detail::GroupMembers& members = parent.group().members();
  auto storage = std::make_unique<SplitResult>(
      parent.runtime(), SplitEntry{color, key, members.rank, members.job_rank(members.rank)});
  SplitResult& result = *storage;
  auto posted = parent.post(result.call(), std::move(storage));
  result.name_after(members.id, posted.sequence);
  return detail::Access::make<Future<Comm>>(std::move(posted.pending));
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the job.
void Comm::abort(std::string_view reason) noexcept {
  // Whoever sees the failure may destroy this Comm.
  if (const auto runtime = detail::GroupHandle::runtime_of(this)) runtime->abort(reason);
}

void Comm::poll() {
  // A continuation may destroy this Comm.
  const std::shared_ptr<detail::Runtime> runtime = handle().runtime();
  detail::Lock lock = runtime->lock();
  runtime->poll(lock);
}

}  // namespace uvcoll
