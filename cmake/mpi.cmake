# Sets uvcoll_mpis to those of openmpi and mpich that are installed, each with a target such as
# PkgConfig::mpich. FindMPI finds one MPI, and the examples, tests and benchmarks want both.

set(uvcoll_mpis "")
macro(uvcoll_find_mpi name module)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  if(${name}_FOUND)
    target_compile_definitions(PkgConfig::${name} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
    list(APPEND uvcoll_mpis ${name})
  else()
    message(STATUS "uvcoll: ${name} is not installed, so the programs that use it are left out")
  endif()
endmacro()

uvcoll_find_mpi(openmpi ompi-c)
uvcoll_find_mpi(mpich mpich)
