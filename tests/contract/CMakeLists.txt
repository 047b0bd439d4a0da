uvcoll_add_tests(contract
  allocations.cpp
  basics.cpp
  collectives.cpp
  futures.cpp
  groups.cpp
  harness.cpp
  messages.cpp
  misuse.cpp
  progress.cpp
  reductions.cpp
  reference.cpp)

if(UVCOLL_BACKTRACE_FLAG)
  set_source_files_properties(basics.cpp PROPERTIES COMPILE_DEFINITIONS UVCOLL_STACK_TRACES)
endif()
