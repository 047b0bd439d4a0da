uvcoll_add_tests(faults environments.cpp hangs.cpp spawning.cpp surviving.cpp)
find_package(nlohmann_json 3 REQUIRED)
target_link_libraries(faults_tests PRIVATE nlohmann_json::nlohmann_json)

add_executable(uvcoll_scenario scenario.cpp)
target_include_directories(uvcoll_scenario PRIVATE ..)
target_link_libraries(uvcoll_scenario PRIVATE uvcoll_internal)

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
foreach(topic IN ITEMS run.Starting run.Joining run.Output run.Failing run.Restarting
                       run_signals.Signals run_signals.Preemption)
  add_test(NAME ${topic} COMMAND Python3::Interpreter -B -m unittest test_${topic}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${topic} PROPERTIES LABELS faults TIMEOUT 300 ENVIRONMENT
    "CLI_UNDER_TEST=$<TARGET_FILE:uvcoll_cli>;SCENARIO=$<TARGET_FILE:uvcoll_scenario>")
endforeach()
