# What `uvcoll bench` and the programs in bench/ share. bench/baseline compiles it against other
# releases of the library too, so it may use only the public API and self-contained headers.
add_library(uvcoll_benchmark STATIC pattern.cpp timer.cpp uvcoll_calls.cpp workload.cpp)
target_include_directories(uvcoll_benchmark PUBLIC ../..)
# Each program links the library itself, or the command would get both the shared one and its own.
target_include_directories(uvcoll_benchmark PUBLIC
  $<TARGET_PROPERTY:uvcoll::uvcoll,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_features(uvcoll_benchmark PUBLIC cxx_std_20)
target_compile_options(uvcoll_benchmark PUBLIC ${UVCOLL_WARNINGS})
