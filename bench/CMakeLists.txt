# The programs that bench/ and scripts/soak run. A peer that is not installed is left out.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Compiled once, so that every contender runs the same timing code.
add_library(uvcoll_harness STATIC
  harness/harness.cpp harness/job.cpp harness/lineup.cpp harness/trial.cpp)
# Not this directory itself, where the script `compare` would hide the header <compare>.
target_include_directories(uvcoll_harness PUBLIC harness)
target_compile_features(uvcoll_harness PUBLIC cxx_std_20)
target_compile_options(uvcoll_harness PUBLIC
  $<TARGET_PROPERTY:uvcoll_internal,INTERFACE_COMPILE_OPTIONS>)

add_custom_target(uvcoll_contenders)

function(uvcoll_add_contender name source)
  add_executable(contender_${name} contenders/${source})
  target_link_libraries(contender_${name} PRIVATE uvcoll_harness ${ARGN})
  add_dependencies(uvcoll_contenders contender_${name})
endfunction()

# A rank that a launcher starts, with no harness to add to its start-up or its memory.
function(uvcoll_add_drill name source)
  add_executable(drill_${name} drills/${source})
  target_link_libraries(drill_${name} PRIVATE ${ARGN})
  target_compile_features(drill_${name} PRIVATE cxx_std_20)
  target_compile_options(drill_${name} PRIVATE ${UVCOLL_WARNINGS})
  add_dependencies(uvcoll_contenders drill_${name})
endfunction()

uvcoll_add_contender(uvcoll uvcoll.cpp uvcoll::uvcoll)
uvcoll_add_drill(uvcoll uvcoll.cpp uvcoll::uvcoll)
uvcoll_add_drill(soak soak.cpp uvcoll::uvcoll)

# FindMPI finds one MPI, and this needs both.
function(uvcoll_add_mpi_contender name module)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  if(${name}_FOUND)
    uvcoll_add_contender(${name} mpi.cpp PkgConfig::${name})
    uvcoll_add_drill(${name} mpi.cpp PkgConfig::${name})
    foreach(program contender_${name} drill_${name})
      target_compile_definitions(${program} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
    endforeach()
  else()
    message(STATUS "uvcoll: ${name} is not installed, so bench/compare will skip it")
  endif()
endfunction()

uvcoll_add_mpi_contender(openmpi ompi-c)
uvcoll_add_mpi_contender(mpich mpich)

find_package(Gloo CONFIG QUIET)
if(Gloo_FOUND)
  uvcoll_add_contender(gloo gloo.cpp gloo Threads::Threads)
else()
  message(STATUS "uvcoll: gloo is not installed, so bench/compare will skip it")
endif()
