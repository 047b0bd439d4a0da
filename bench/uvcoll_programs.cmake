# The harness and the programs that use uvcoll, for this tree's library or for a baseline.

set(harness_sources fork_ranks.cpp harness.cpp meter.cpp)
list(TRANSFORM harness_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/harness/)
add_library(uvcoll_harness STATIC ${harness_sources})
set_target_properties(uvcoll_harness PROPERTIES UNITY_BUILD ON)  # Parsing is most of their time.
# Not bench/ itself, where the script `compare` would hide the header <compare>.
target_include_directories(uvcoll_harness PUBLIC ${CMAKE_CURRENT_LIST_DIR}/harness)
target_link_libraries(uvcoll_harness PUBLIC uvcoll_benchmark uvcoll::uvcoll)

add_custom_target(uvcoll_contenders)

function(uvcoll_add_bench_program name source)
  add_executable(${name} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../src)
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_compile_options(${name} PRIVATE ${UVCOLL_WARNINGS})
  add_dependencies(uvcoll_contenders ${name})
endfunction()

uvcoll_add_bench_program(contender_uvcoll contenders/uvcoll.cpp uvcoll_harness)
# A job has no harness to add to its start-up or its memory.
uvcoll_add_bench_program(job_uvcoll jobs/uvcoll.cpp uvcoll::uvcoll)
