#include "transport/shm/shared_heap.hpp"

#include <algorithm>
#include <deque>
#include <list>
#include <new>
#include <utility>

#include "base/cgroup.hpp"
#include "transport/shm/arena.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::size_t first_arena_bytes = 16 * MiB;
/// Freed blocks keep their pages up to here, since a loop is likely to ask for the same again.
constexpr std::size_t most_kept_bytes = 64 * MiB;
constexpr std::size_t most_kept_blocks = 64;

}  // namespace

/// Blocks are whole pages. Arenas double, so any number of blocks takes only a few mappings.
class SharedHeap::Arenas {
 public:
  explicit Arenas(std::shared_ptr<HostFile> given) : file(std::move(given)) {}

  [[nodiscard]] bool is_over() const noexcept { return !file && arenas_.empty(); }

  Arena* holding(const std::byte* memory) {
    const auto found =
        std::ranges::find_if(arenas_, [&](auto& each) { return each.holds(memory); });
    return found == arenas_.end() ? nullptr : &*found;
  }

  /// A block that still has its pages, or null.
  std::byte* take_kept(std::size_t size, std::size_t alignment) {
    const auto found = std::find_if(kept_.rbegin(), kept_.rend(), [&](MutableBytes block) {
      return block.size() == size &&
             reinterpret_cast<std::uintptr_t>(block.data()) % alignment == 0;
    });
    if (found == kept_.rend()) return nullptr;
    std::byte* const block = found->data();
    kept_bytes_ -= size;
    kept_.erase(std::next(found).base());
    return block;
  }

  /// A block that has no pages yet; null if the file is used up.
  std::byte* take_new(std::size_t size, std::size_t alignment) {
    std::size_t mapped = 0;
    for (Arena& arena : arenas_) {
      if (std::byte* block = arena.take(size, alignment)) return block;
      mapped += arena.bytes().size();
    }
    const std::size_t padded = size + whole_pages(alignment) - whole_pages(1);
    const std::size_t bytes = std::max({padded, mapped, first_arena_bytes});
    const std::optional<HostFile::Address> address = file->take_range(bytes);
    if (!address) return nullptr;
    Arena& arena = arenas_.emplace_back(*file, *address, bytes);
    file->add_arena(arena.bytes(), *address);
    return arena.take(size, alignment);
  }

  void keep(MutableBytes block) {
    if (block.size() > most_kept_bytes) {
      holding(block.data())->give_back(block);
    } else {
      kept_.push_back(block);
      kept_bytes_ += block.size();
    }
    trim();
  }

  void trim() {
    while (kept_.size() > (file ? most_kept_blocks : 0) || kept_bytes_ > most_kept_bytes) {
      holding(kept_.front().data())->give_back(kept_.front());
      kept_bytes_ -= kept_.front().size();
      kept_.pop_front();
    }
    if (!file) arenas_.remove_if([](const Arena& arena) { return arena.is_unused(); });
  }

  std::shared_ptr<HostFile> file;  // Null once the job is over.
  std::size_t used_bytes = 0;

 private:
  std::list<Arena> arenas_;
  std::deque<MutableBytes> kept_;
  std::size_t kept_bytes_ = 0;
};

SharedHeap* SharedHeap::create(std::shared_ptr<HostFile> file) {
  auto heap = std::make_unique<SharedHeap>(std::move(file));
  SharedHeap* const created = heap.get();
  leak(std::move(heap));
  return created;
}

SharedHeap::SharedHeap(std::shared_ptr<HostFile> file)
    : limit_(memory_limit()), arenas_(file ? std::make_unique<Arenas>(std::move(file)) : nullptr) {}

SharedHeap::~SharedHeap() = default;

void SharedHeap::detach() noexcept {
  const ForkLock lock;
  if (!arenas_ || forks_ != fork_count()) return;
  arenas_->file.reset();
  arenas_->trim();
  if (arenas_->is_over()) arenas_.reset();
}

void* SharedHeap::do_allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes > limit_ || alignment > limit_) throw std::bad_alloc();
  void* shared = bytes >= least_shared_bytes ? allocate_shared(bytes, alignment) : nullptr;
  return shared != nullptr ? shared : std::pmr::new_delete_resource()->allocate(bytes, alignment);
}

void* SharedHeap::allocate_shared(std::size_t bytes, std::size_t alignment) {
  const std::size_t size = whole_pages(bytes);
  std::shared_ptr<HostFile> file;
  std::byte* block = nullptr;
  HostFile::Address address = 0;
  {
    const ForkLock lock;
    if (!arenas_ || !arenas_->file || forks_ != fork_count() || !arenas_->file->takes_buffers())
      return nullptr;
    // The system would not refuse the pages, but kill a process for them.
    if (arenas_->used_bytes + size > limit_) throw std::bad_alloc();
    std::byte* const kept = arenas_->take_kept(size, alignment);
    block = kept != nullptr ? kept : arenas_->take_new(size, alignment);
    if (block != nullptr) arenas_->used_bytes += size;
    if (block == kept || block == nullptr) return block;
    file = arenas_->file;
    address = arenas_->holding(block)->address_of(block);
  }
  if (file->commit(address, size)) return block;  // Slow, and so without the lock.

  const ForkLock lock;
  arenas_->used_bytes -= size;
  arenas_->holding(block)->give_back({block, size});
  arenas_->trim();
  throw std::bad_alloc();
}

void SharedHeap::do_deallocate(void* memory, std::size_t bytes, std::size_t alignment) {
  if (auto* block = static_cast<std::byte*>(memory); bytes >= least_shared_bytes) {
    const ForkLock lock;
    if (arenas_ && arenas_->holding(block) != nullptr) {
      if (forks_ != fork_count()) return;  // It is the parent's.
      arenas_->used_bytes -= whole_pages(bytes);
      arenas_->keep({block, whole_pages(bytes)});
      if (arenas_->is_over()) arenas_.reset();
      return;
    }
  }
  std::pmr::new_delete_resource()->deallocate(memory, bytes, alignment);
}

}  // namespace uvcoll::detail
