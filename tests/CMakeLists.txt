find_package(Catch2 REQUIRED)
include(Catch)

add_library(uvcoll_test_main STATIC support/main.cpp)
target_include_directories(uvcoll_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(uvcoll_test_main PUBLIC UVCOLL_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_link_libraries(uvcoll_test_main PUBLIC uvcoll_internal Catch2::Catch2)
# Optimising test code takes far longer than running it; line numbers are for the stack traces.
target_compile_options(uvcoll_test_main PUBLIC -Og -g1)

# A Catch2 program whose cases each become a test, labelled with the program's name. The time limit
# only guards against a hang. Cases tagged [.slow] are left out.
function(uvcoll_add_tests name)
  add_executable(${name}_tests ${ARGN})
  target_link_libraries(${name}_tests PRIVATE uvcoll_test_main)
  catch_discover_tests(${name}_tests TEST_PREFIX "${name}: " PROPERTIES LABELS ${name} TIMEOUT 300)
endfunction()

foreach(suite IN ITEMS layout unit simulator contract faults guest cluster cli examples plugins
                       compat package fuzz)
  add_subdirectory(${suite})
endforeach()
