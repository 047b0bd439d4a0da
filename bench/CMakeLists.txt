# The programs that bench/ and scripts/soak run. A peer that is not installed is left out.

include(uvcoll_programs.cmake)
uvcoll_add_bench_program(job_connect jobs/connect.cpp uvcoll::uvcoll)
uvcoll_add_bench_program(job_soak jobs/soak.cpp uvcoll::uvcoll)

foreach(mpi IN LISTS uvcoll_mpis)
  uvcoll_add_bench_program(contender_${mpi} contenders/mpi.cpp uvcoll_harness PkgConfig::${mpi})
  uvcoll_add_bench_program(job_${mpi} jobs/mpi.cpp PkgConfig::${mpi})
endforeach()

find_package(Gloo CONFIG QUIET)
if(Gloo_FOUND)
  uvcoll_add_bench_program(contender_gloo contenders/gloo.cpp uvcoll_harness gloo)
else()
  message(STATUS "uvcoll: gloo is not installed, so bench/compare will skip it")
endif()
