# The programs that bench/ and scripts/soak run. A peer that is not installed is left out.

include(uvcoll_programs.cmake)
uvcoll_add_bench_program(job_connect jobs/connect.cpp uvcoll::uvcoll)
uvcoll_add_bench_program(job_messages jobs/messages.cpp uvcoll::uvcoll)
uvcoll_add_bench_program(job_soak jobs/soak.cpp uvcoll::uvcoll)
uvcoll_add_bench_program(delaying_switch network/delaying_switch.cpp)
uvcoll_add_bench_program(estimate estimate.cpp uvcoll_internal)

uvcoll_add_bench_program(contender_bare contenders/bare.cpp uvcoll_harness)
if(NOT CMAKE_CROSSCOMPILING)
  target_compile_options(contender_bare PRIVATE -march=native)
endif()

function(uvcoll_add_mpi_programs mpi library)
  uvcoll_add_bench_program(contender_${mpi} contenders/mpi.cpp uvcoll_harness ${library})
  uvcoll_add_bench_program(job_${mpi} jobs/mpi.cpp ${library})
endfunction()

foreach(mpi IN LISTS uvcoll_mpis)
  uvcoll_add_mpi_programs(${mpi} PkgConfig::${mpi})
endforeach()
include(conda_peers.cmake)
foreach(mpi IN LISTS conda_mpis)
  uvcoll_add_mpi_programs(${mpi} conda::${mpi})
endforeach()

find_package(Gloo CONFIG QUIET)
if(Gloo_FOUND)
  uvcoll_add_bench_program(contender_gloo contenders/gloo.cpp uvcoll_harness gloo)
else()
  message(STATUS "uvcoll: gloo is not installed, so bench/compare will skip it")
endif()
