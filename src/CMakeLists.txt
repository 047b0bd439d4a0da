add_library(uvcoll
  collectives/bytes.cpp
  collectives/chunks.cpp
  collectives/direct.cpp
  collectives/dissemination.cpp
  collectives/float16.cpp
  collectives/gathered.cpp
  collectives/halving_doubling.cpp
  collectives/kernels.cpp
  collectives/memory_link.cpp
  collectives/names.cpp
  collectives/ring.cpp
  collectives/selection.cpp
  collectives/signature.cpp
  collectives/tree.cpp
  transport/channel.cpp
  transport/descriptor.cpp
  transport/dialer.cpp
  transport/gate.cpp
  transport/handshake.cpp
  transport/ip_address.cpp
  transport/local_socket.cpp
  transport/pipe_link.cpp
  transport/secret.cpp
  transport/shm_link.cpp
  transport/shm_ring.cpp
  transport/switchboard.cpp
  transport/system_network.cpp
  transport/tcp_exchange.cpp
  transport/tcp_link.cpp
  transport/tcp_socket.cpp
  loop/engine/circle.cpp
  loop/engine/failure.cpp
  loop/engine/notices.cpp
  loop/engine/status_table.cpp
  loop/engine/watchdog.cpp
  loop/array.cpp
  loop/attendant.cpp
  loop/completions.cpp
  loop/event_loop.cpp
  loop/fair_mutex.cpp
  loop/host_loop.cpp
  loop/hot_path.cpp
  loop/log.cpp
  loop/patience.cpp
  loop/trace.cpp
  loop/trace_file.cpp
  launch/cluster/bulletin.cpp
  launch/cluster/guest.cpp
  launch/cluster/launchers.cpp
  launch/cluster/organizer.cpp
  launch/cluster/pmi.cpp
  launch/cluster/pmix.cpp
  launch/cluster/rendezvous.cpp
  launch/descendants.cpp
  launch/environment.cpp
  launch/exec_rank.cpp
  launch/init.cpp
  launch/output_forwarder.cpp
  launch/process.cpp
  launch/rank_report.cpp
  launch/roster.cpp
  launch/run.cpp
  launch/run_summary.cpp
  launch/settings.cpp
  launch/spawn.cpp
  launch/supervisor.cpp
  launch/throw_trace.cpp
  launch/ticket.cpp)
add_library(uvcoll::uvcoll ALIAS uvcoll)

set(dependencies PkgConfig::uvcoll_libuv PkgConfig::uvcoll_sodium
                 spdlog::spdlog fmt::fmt)

# Only Highway's headers are used; kernels.cpp says why.
pkg_check_modules(uvcoll_highway REQUIRED QUIET libhwy>=1.0)
target_include_directories(uvcoll SYSTEM PRIVATE ${uvcoll_highway_INCLUDE_DIRS})

target_compile_features(uvcoll PUBLIC cxx_std_20)
target_include_directories(uvcoll
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(uvcoll PUBLIC Threads::Threads PRIVATE ${dependencies} ${CMAKE_DL_LIBS})
# A parent project's -ffast-math would change the bits of results.
target_compile_options(uvcoll PRIVATE ${UVCOLL_WARNINGS} -fno-fast-math -ffp-contract=off
                                      -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT UVCOLL_SANITIZE)
  set_source_files_properties(loop/hot_path.cpp PROPERTIES COMPILE_OPTIONS
    "-finline-limit=1000;--param=inline-unit-growth=300;--param=large-function-growth=500")
endif()
set_source_files_properties(collectives/kernels.cpp loop/hot_path.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(uvcoll PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

if(UVCOLL_STACK_TRACES)
  # libbacktrace comes with GCC, in a directory that Clang links from but does not include from.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libbacktrace.a
                  OUTPUT_VARIABLE archive OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET archive PARENT_PATH archive_directory)
  find_file(UVCOLL_BACKTRACE_HEADER backtrace.h HINTS ${archive_directory}/include)
  if(UVCOLL_BACKTRACE_HEADER AND EXISTS ${archive})
    set_source_files_properties(launch/throw_trace.cpp PROPERTIES COMPILE_DEFINITIONS
      "UVCOLL_STACK_TRACES;UVCOLL_BACKTRACE_HEADER=\"${UVCOLL_BACKTRACE_HEADER}\"")
    target_link_libraries(uvcoll PRIVATE backtrace)
    set(UVCOLL_BACKTRACE_FLAG -lbacktrace PARENT_SCOPE)
  else()
    message(STATUS "uvcoll: libbacktrace was not found, so errors will have no stack traces")
  endif()
endif()

if(UVCOLL_PMIX)
  # Only its header: the library is loaded when a launcher calls for it, so no program depends on it.
  pkg_check_modules(uvcoll_pmix QUIET pmix)
  if(uvcoll_pmix_FOUND)
    target_include_directories(uvcoll SYSTEM PRIVATE ${uvcoll_pmix_INCLUDE_DIRS})
    set_source_files_properties(launch/cluster/pmix.cpp PROPERTIES COMPILE_DEFINITIONS
      "UVCOLL_PMIX_DIRECTORY=\"${uvcoll_pmix_LIBDIR}\"")
  else()
    message(STATUS "uvcoll: PMIx was not found, so Open MPI's mpirun cannot start its programs")
  endif()
endif()

# For the project's own programs, which may see the internal headers.
add_library(uvcoll_internal INTERFACE)
target_include_directories(uvcoll_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(uvcoll_internal INTERFACE uvcoll ${dependencies})
target_compile_options(uvcoll_internal INTERFACE ${UVCOLL_WARNINGS})
target_compile_definitions(uvcoll_internal INTERFACE UVCOLL_VERSION="${PROJECT_VERSION}")
