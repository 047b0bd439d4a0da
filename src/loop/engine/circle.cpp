#include "loop/engine/circle.hpp"

#include "loop/engine/status_table.hpp"

namespace uvcoll::detail {

std::string Circle::where() const {
  return id == whole_job ? "" : " in the group of " + list_ranks(members);
}

}  // namespace uvcoll::detail
