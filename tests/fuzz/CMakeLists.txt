# CXX=clang++ cmake -B build-fuzz -DUVCOLL_BUILD_FUZZERS=ON -DUVCOLL_SANITIZE=address,undefined
# cmake --build build-fuzz --target fuzzers && ctest --test-dir build-fuzz -L fuzz

option(UVCOLL_BUILD_FUZZERS "Build the libFuzzer targets, which need Clang" OFF)
if(NOT UVCOLL_BUILD_FUZZERS)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(WARNING "uvcoll: the fuzzers need Clang, and are left out")
  return()
endif()

# The other tests can share this build, so the hooks that guide the fuzzers go only where they help.
# In the kernels, which parse nothing, they would slow every loop.
target_compile_options(uvcoll PRIVATE -fsanitize=fuzzer-no-link)
target_compile_options(uvcoll_hot_path PRIVATE -fsanitize=fuzzer-no-link)
set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/collectives/kernels/kernels.cpp TARGET_DIRECTORY uvcoll
             APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)

add_custom_target(fuzzers)
foreach(name IN ITEMS address channel collective exchange handoff handshake message notice offer pmi
                      result ring)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_include_directories(${name}_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_fuzzer PRIVATE uvcoll_internal)
  target_compile_options(${name}_fuzzer PRIVATE -O1 -fsanitize=fuzzer)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name}_fuzzer)
  # The limit on allocations is what shows that lengths are checked first.
  add_test(NAME "fuzz: ${name}" COMMAND ${name}_fuzzer -seed=1 -max_total_time=2 -max_len=128
                                        -len_control=0 -malloc_limit_mb=64 -timeout=60)
  set_tests_properties("fuzz: ${name}" PROPERTIES LABELS fuzz TIMEOUT 300)
endforeach()
