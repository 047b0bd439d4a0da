add_executable(uvcoll_cluster_rank rank.cpp)
target_include_directories(uvcoll_cluster_rank PRIVATE ..)
target_link_libraries(uvcoll_cluster_rank PRIVATE uvcoll_internal)
target_compile_options(uvcoll_cluster_rank PRIVATE -Og -g1)

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
foreach(topic IN ITEMS
    launchers.OpenMpi launchers.Mpich launchers.Unusable
    joining.Variables joining.Refusals joining.Addresses joining.Listeners
    running.Results running.Diagnosis running.Traces running.CutLinks running.LostHosts
    running.StoppedRanks running.BusyRanks)
  add_test(NAME cluster.${topic} COMMAND Python3::Interpreter -B main.py test_${topic}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(cluster.${topic} PROPERTIES LABELS cluster TIMEOUT 300 SKIP_RETURN_CODE 77
    ENVIRONMENT "CLUSTER_RANK=$<TARGET_FILE:uvcoll_cluster_rank>")
endforeach()
