uvcoll_add_tests(unit
  base/cache_test.cpp
  base/cgroup_test.cpp
  base/mapping_test.cpp
  base/parse_test.cpp
  collectives/board_test.cpp
  collectives/execution_test.cpp
  collectives/kernels_test.cpp
  collectives/planners_test.cpp
  collectives/symbolic_run.cpp
  collectives/symbolic_run_test.cpp
  engine/waiting_messages_test.cpp
  engine/watchdog_test.cpp
  transport/channel_test.cpp
  transport/host_memory_test.cpp
  transport/shm_ring_test.cpp
  transport/tls_test.cpp)
# The checker runs tens of thousands of plans.
set_source_files_properties(collectives/symbolic_run.cpp PROPERTIES COMPILE_OPTIONS -O2)
