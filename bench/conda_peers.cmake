# Sets conda_mpis to the MPIs that scripts/install-peers has installed, each with a target such as
# conda::intelmpi. The examples and tests use only the system's MPIs, and so does CI.

set(UVCOLL_PEERS_DIR "${PROJECT_SOURCE_DIR}/build-peers" CACHE PATH
    "Where scripts/install-peers put its MPIs")
if(DEFINED ENV{BENCH_PEERS_DIR})
  get_filename_component(directory "$ENV{BENCH_PEERS_DIR}" ABSOLUTE)
  set_property(CACHE UVCOLL_PEERS_DIR PROPERTY VALUE "${directory}")
endif()

set(conda_mpis "")
function(uvcoll_find_conda_mpi name headers)
  set(prefix "${UVCOLL_PEERS_DIR}/${name}")
  set(link "${CMAKE_CURRENT_BINARY_DIR}/${name}")  # bench/compare finds the launcher through it.
  file(REMOVE "${link}")
  if(DEFINED ENV{CI} OR NOT headers OR NOT EXISTS "${prefix}/lib/libmpi.so")
    return()
  endif()
  file(CREATE_LINK "${prefix}" "${link}" SYMBOLIC)
  add_library(conda::${name} INTERFACE IMPORTED)
  target_include_directories(conda::${name} INTERFACE ${headers})
  target_compile_definitions(conda::${name} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(conda::${name} INTERFACE "${prefix}/lib/libmpi.so")
  set(conda_mpis ${conda_mpis} ${name} PARENT_SCOPE)
endfunction()

# conda-forge has no header for Intel MPI, which keeps MPICH's ABI.
uvcoll_find_conda_mpi(intelmpi "${mpich_INCLUDE_DIRS}")
uvcoll_find_conda_mpi(openmpi5 "${UVCOLL_PEERS_DIR}/openmpi5/include")
