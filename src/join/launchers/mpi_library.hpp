#pragma once

// A launcher gives each rank one connection, with one life: once it is finalized, `MPI_Init`
// aborts, and if the process ends before that, the launcher ends the job. So who finalizes it, and
// when, depends on whether the program has an MPI library too.

#include <cstdint>

namespace uvcoll::detail {

enum class MpiStage : std::uint8_t { absent, loaded, initialized, finalized };

/// How far this process has come with its MPI library, whether that was linked or loaded.
MpiStage mpi_stage();

}  // namespace uvcoll::detail
