add_executable(uvcoll_cluster_rank rank.cpp)
target_include_directories(uvcoll_cluster_rank PRIVATE ..)
target_link_libraries(uvcoll_cluster_rank PRIVATE uvcoll_internal ${CMAKE_DL_LIBS})
target_compile_options(uvcoll_cluster_rank PRIVATE -Og -g1)

add_executable(uvcoll_survivor survivor.cpp)
target_link_libraries(uvcoll_survivor PRIVATE uvcoll_internal)
target_compile_options(uvcoll_survivor PRIVATE -Og -g1)

add_library(uvcoll_no_unloading MODULE no_unloading.cpp)

set(programs CLUSTER_RANK=$<TARGET_FILE:uvcoll_cluster_rank>
             SURVIVOR=$<TARGET_FILE:uvcoll_survivor>
             UVCOLL=$<TARGET_FILE:uvcoll_cli>
             NO_UNLOADING=$<TARGET_FILE:uvcoll_no_unloading>)
foreach(mpi IN LISTS uvcoll_mpis)
  add_library(uvcoll_${mpi}_steps MODULE mpi_steps.cpp)
  target_link_libraries(uvcoll_${mpi}_steps PRIVATE PkgConfig::${mpi} ${CMAKE_DL_LIBS})
  list(APPEND programs STEPS_OF_${mpi}=$<TARGET_FILE:uvcoll_${mpi}_steps>
                       EXAMPLE_WITH_${mpi}=$<TARGET_FILE:with_${mpi}>)
endforeach()

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
foreach(topic IN ITEMS
    launchers.OpenMpi launchers.Mpich launchers.Unusable launchers.BesideOpenMpi
    launchers.BesideMpich joining.Again joining.Connect
    joining.Variables joining.Refusals joining.Addresses joining.Listeners
    running.Results running.Diagnosis running.Traces running.CutLinks running.LostHosts
    running.StoppedRanks running.BusyRanks many_ranks.FewDescriptors many_ranks.Relays
    launchers.ByVariables running.SlowLinks setups.TwoJobs setups.Spellings setups.Containers
    setups.Ports setups.Interfaces setups.Waiting encryption.Results encryption.Capture
    encryption.Tampering check.Well check.Unwell surviving.Supervised surviving.Replacing
    surviving.Scripts surviving.OneHost surviving.SeveralHosts surviving.Partition)
  add_test(NAME cluster.${topic} COMMAND Python3::Interpreter -B main.py test_${topic}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(cluster.${topic} PROPERTIES LABELS cluster TIMEOUT 300 SKIP_RETURN_CODE 77
    ENVIRONMENT "${programs}")
endforeach()
# These mostly sleep, so they start first and share the time with others.
set_tests_properties(cluster.running.StoppedRanks cluster.running.BusyRanks
  cluster.setups.Waiting cluster.encryption.Tampering cluster.check.Unwell
  cluster.surviving.Partition PROPERTIES COST 200)
