# Apart from the test program, so that it is optimised: its speed is the number of seeds tried.
add_library(uvcoll_simulator STATIC
  fake_link.cpp fake_network.cpp oracle.cpp posting.cpp rank.cpp scenario.cpp faults.cpp
  simulation.cpp outcome_check.cpp
  regroup/fate.cpp regroup/world.cpp regroup/training.cpp regroup/voter.cpp
  regroup/election_check.cpp regroup/process.cpp regroup/life.cpp)
target_include_directories(uvcoll_simulator PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(uvcoll_simulator PUBLIC uvcoll_internal)
target_compile_options(uvcoll_simulator PRIVATE -O1)
# Most of the compile time goes on the headers, which these files share.
set_target_properties(uvcoll_simulator PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

uvcoll_add_tests(simulator simulator_test.cpp regroup/regroup_test.cpp)
target_link_libraries(simulator_tests PRIVATE uvcoll_simulator)

# For scripts/test-mutants: a copy of vote.cpp, which the linker takes in place of the library's.
if(UVCOLL_MUTANT)
  target_sources(simulator_tests PRIVATE ${UVCOLL_MUTANT})
endif()
