uvcoll_add_tests(contract
  ../support/allocator.cpp
  abort.cpp
  allocations.cpp
  arguments.cpp
  basics.cpp
  collectives.cpp
  connect.cpp
  futures.cpp
  groups.cpp
  harness.cpp
  memory.cpp
  messages.cpp
  logging.cpp
  misuse.cpp
  ownership.cpp
  progress.cpp
  promises.cpp
  reductions.cpp
  reference.cpp
  serving.cpp
  strided.cpp)

if(UVCOLL_BACKTRACE_FLAG)
  set_source_files_properties(basics.cpp PROPERTIES COMPILE_DEFINITIONS UVCOLL_STACK_TRACES)
endif()
