find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

function(uvcoll_add_cli_test name)
  add_test(NAME cli.${name} COMMAND Python3::Interpreter -B -m unittest test_${name}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(cli.${name} PROPERTIES
    LABELS cli TIMEOUT 300
    ENVIRONMENT "CLI_UNDER_TEST=$<TARGET_FILE:uvcoll_cli>;${ARGN}")
endfunction()

# Stands between the command and the system, to show that a wrong result is caught.
add_library(uvcoll_corrupt_reads MODULE corrupt_reads.cpp)
target_link_libraries(uvcoll_corrupt_reads PRIVATE ${CMAKE_DL_LIBS})
target_compile_features(uvcoll_corrupt_reads PRIVATE cxx_std_20)

uvcoll_add_cli_test(bench "CORRUPT_READS=$<TARGET_FILE:uvcoll_corrupt_reads>")
uvcoll_add_cli_test(deadlock)
uvcoll_add_cli_test(launched)
uvcoll_add_cli_test(output)
uvcoll_add_cli_test(trace)
uvcoll_add_cli_test(usage)

if(UVCOLL_BUILD_BENCHMARKS)
  uvcoll_add_cli_test(baseline "COMPARE_BUILD_DIR=${PROJECT_BINARY_DIR}")
  set_tests_properties(cli.baseline PROPERTIES TIMEOUT 900)  # It compiles.
  uvcoll_add_cli_test(compare "COMPARE_BUILD_DIR=${PROJECT_BINARY_DIR}")
  uvcoll_add_cli_test(jobs "COMPARE_BUILD_DIR=${PROJECT_BINARY_DIR}")
  uvcoll_add_cli_test(recovery "COMPARE_BUILD_DIR=${PROJECT_BINARY_DIR}")
endif()
