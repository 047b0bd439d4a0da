# What `uvcoll bench` and the programs in bench/ share. bench/baseline compiles it against other
# releases of the library too, so it may use only the public API and self-contained headers.
add_library(uvcoll_benchmark STATIC pattern.cpp timer.cpp uvcoll_calls.cpp workload.cpp)
target_include_directories(uvcoll_benchmark PUBLIC ../..)
target_link_libraries(uvcoll_benchmark PUBLIC uvcoll::uvcoll)
target_compile_options(uvcoll_benchmark PUBLIC ${UVCOLL_WARNINGS})
