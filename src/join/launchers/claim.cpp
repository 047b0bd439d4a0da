#include "join/launchers/claim.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <atomic>
#include <uvcoll/errors.hpp>

#include "join/wait.hpp"
#include "transport/control/local_socket.hpp"
#include "transport/tcp/secret.hpp"

namespace uvcoll::detail {
namespace {

/// A socket's name, since the kernel is all that copies of the library share. The random bytes that
/// each program is started with tell apart equal process ids in different containers.
JobId claim_of(pid_t process) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel passes it.
  const Bytes random(reinterpret_cast<const std::byte*>(::getauxval(AT_RANDOM)), 16);
  return Secret::hash_of({random, bytes_of(process)}).first_bits();
}

/// A child that was just forked may hold a closed claim for a moment, so this waits that long.
bool holds_claim(pid_t process) {
  Connection probe = connect_to(claim_of(process), 0);
  if (!probe.socket) return probe.try_again;
  return wait_for({{share(std::move(probe.socket))}}, std::chrono::milliseconds(100)).empty();
}

}  // namespace

Descriptor claim_launchers_job() {
  // A child inherits this, and so differs from one that was forked first to be a rank of its own.
  static std::atomic<pid_t> last_claimant = 0;
  const pid_t self = ::getpid();
  if (const pid_t parent = last_claimant; parent != 0 && parent != self && holds_claim(parent)) {
    throw UsageError(
        "this process was forked from a rank that has already joined the launcher's job; make a "
        "job of its own with uvcoll::connect or uvcoll::spawn");
  }
  Descriptor claim = holds_claim(self) ? Descriptor() : try_to_listen_as(claim_of(self), 0);
  if (!claim) {
    throw UsageError(
        "this process has already joined the launcher's job; close that first, or make another "
        "with uvcoll::connect");
  }
  last_claimant = self;
  return claim;
}

}  // namespace uvcoll::detail
