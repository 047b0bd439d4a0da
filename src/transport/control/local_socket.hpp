#pragma once

// Unix stream sockets in the abstract namespace, which leave no file behind. All are non-blocking
// and close-on-exec.

#include <sys/types.h>

#include <cstdint>
#include <utility>

#include "base/descriptor.hpp"

namespace uvcoll::detail {

/// A random number that keeps one job's addresses apart from every other's.
using JobId = std::uint64_t;

JobId new_job_id();

Descriptor listen_as(JobId job, int rank);
/// Empty if another socket has that name.
Descriptor try_to_listen_as(JobId job, int rank);
/// Holds a name that no other process on this host can until it is closed. Empty if one does.
Descriptor claim_name(JobId job, int number);
bool listens_as(int fd, JobId job, int rank);

/// Abstract names have no file permissions, so both ends check who is at the other.
enum class Users : std::uint8_t { own, any };

/// False for a TCP socket.
bool leads_to_own_user(const Descriptor& socket);

/// The next connection, or an empty descriptor if none is waiting. For `any` user, it serves TCP
/// listeners too.
Descriptor accept_connection(const Descriptor& listener, Users users = Users::own);

struct Connection {
  Descriptor socket;       // Empty if it failed.
  bool try_again = false;  // The rank is there, but has too many connections waiting.
};

Connection connect_to(JobId job, int rank, Users users = Users::own);
/// The process at the other end, or 0 if that is not known.
pid_t process_behind(const Descriptor& socket);

std::pair<Descriptor, Descriptor> socket_pair();

}  // namespace uvcoll::detail
