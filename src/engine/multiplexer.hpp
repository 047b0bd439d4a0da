#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>

#include "transport/network.hpp"

namespace uvcoll::detail {

/// Gives each group its streams. The whole job's are links of their own. All other groups' share
/// one link for each peer and lane, so a group costs no descriptor, memory or handshake.
///
/// On a shared link every write is a frame that names its group. A group that reads puts aside the
/// frames of others that are in its way. Messages have their own limit on what is unread, and for
/// collectives the reader returns credit, so what is put aside stays bounded.
class Multiplexer {
 public:
  /// The group in the `LinkId` of a shared link.
  static constexpr GroupId shared = UINT64_MAX;

  explicit Multiplexer(Network& network);
  ~Multiplexer();

  void open(GroupId group) { open_.insert(group); }

  /// As `Network`'s. A shared link never reads the writer's memory later.
  StreamWriter& writer(GroupId group, const LinkId& link);
  StreamReader* reader(GroupId group, const LinkId& link);

  /// `all_have_closed` lets the peers drop whatever this group has left in their links.
  void release(GroupId group, bool all_have_closed);
  /// `peer` has read this many more bytes of the group's collectives.
  void on_credit(int peer, GroupId group, std::uint64_t bytes);

  /// Grows whenever one group moves bytes for another, which may then be able to go on.
  [[nodiscard]] std::uint64_t progress() const noexcept { return progress_; }

 private:
  struct FrameHead;
  class Outlet;
  class Writer;
  class Inlet;
  class Reader;

  Network& network_;
  std::uint64_t progress_ = 0;
  std::set<GroupId> open_;
  std::map<LinkId, std::unique_ptr<Outlet>> outlets_;
  std::map<LinkId, std::unique_ptr<Inlet>> inlets_;
  // By the group's own id.
  std::map<LinkId, std::unique_ptr<Writer>> writers_;
  std::map<LinkId, std::unique_ptr<Reader>> readers_;
};

}  // namespace uvcoll::detail
