# The programs that bench/ and scripts/soak run. A peer that is not installed is left out.

include(uvcoll_programs.cmake)
uvcoll_add_bench_program(job_soak jobs/soak.cpp uvcoll::uvcoll)

# FindMPI finds one MPI, and this needs both.
function(uvcoll_add_mpi name module)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  if(${name}_FOUND)
    target_compile_definitions(PkgConfig::${name} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
    uvcoll_add_bench_program(contender_${name} contenders/mpi.cpp uvcoll_harness PkgConfig::${name})
    uvcoll_add_bench_program(job_${name} jobs/mpi.cpp PkgConfig::${name})
  else()
    message(STATUS "uvcoll: ${name} is not installed, so bench/compare will skip it")
  endif()
endfunction()

uvcoll_add_mpi(openmpi ompi-c)
uvcoll_add_mpi(mpich mpich)

find_package(Gloo CONFIG QUIET)
if(Gloo_FOUND)
  uvcoll_add_bench_program(contender_gloo contenders/gloo.cpp uvcoll_harness gloo)
else()
  message(STATUS "uvcoll: gloo is not installed, so bench/compare will skip it")
endif()
