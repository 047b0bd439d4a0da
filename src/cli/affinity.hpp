#pragma once

namespace uvcoll::cli {

/// How many cores the calling thread may run on.
int allowed_core_count();

/// Pins the calling thread to one of its allowed cores, round robin by rank.
void bind_to_core(int rank);

}  // namespace uvcoll::cli
