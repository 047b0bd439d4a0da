uvcoll_add_tests(unit
  execution_test.cpp kernels_test.cpp planners_test.cpp settings_test.cpp shm_ring_test.cpp
  symbolic_run.cpp)
# The checker runs tens of thousands of plans.
set_source_files_properties(symbolic_run.cpp PROPERTIES COMPILE_OPTIONS -O2)
