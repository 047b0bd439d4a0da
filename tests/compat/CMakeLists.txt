# Also a project of its own, for checking an installed release: see README.md.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.21)
  project(uvcoll_compat LANGUAGES CXX)
  enable_testing()
  find_package(uvcoll REQUIRED)
  find_program(COMPAT_UVCOLL uvcoll REQUIRED)
else()
  set(COMPAT_UVCOLL $<TARGET_FILE:uvcoll_cli>)
  if(UVCOLL_BUILD_BENCHMARKS)
    set(COMPAT_COMPARE ${PROJECT_SOURCE_DIR}/bench/compare)
    set(COMPAT_BUILD_DIR ${PROJECT_BINARY_DIR})
  endif()
endif()

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
find_package(PkgConfig REQUIRED)
pkg_check_modules(compat_libuv REQUIRED QUIET IMPORTED_TARGET libuv)

# Builds everything that these tests run.
add_custom_target(compat)
foreach(program IN ITEMS uvcoll_cli uvcoll_contenders)
  if(TARGET ${program})
    add_dependencies(compat ${program})
  endif()
endforeach()

# A target that sees only what a user's program does.
function(uvcoll_compat_target name optimization)
  target_link_libraries(${name} PRIVATE uvcoll::uvcoll)
  target_compile_options(${name} PRIVATE ${UVCOLL_WARNINGS} ${optimization})
  add_dependencies(compat ${name})
endfunction()

# One test for each test_*.py of a frozen folder. Further arguments are variables for them.
function(uvcoll_compat_tests folder)
  file(GLOB modules CONFIGURE_DEPENDS ${folder}/test_*.py)
  foreach(module IN LISTS modules)
    string(REGEX REPLACE ".*/test_(.*)\\.py$" "\\1" name ${module})
    if(name STREQUAL compare AND NOT COMPAT_COMPARE)
      continue()
    endif()
    add_test(NAME compat.${folder}.${name} COMMAND Python3::Interpreter -B -m unittest test_${name}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
    set_tests_properties(compat.${folder}.${name} PROPERTIES LABELS compat TIMEOUT 900
      ENVIRONMENT "COMPAT_UVCOLL=${COMPAT_UVCOLL};${ARGN}")
  endforeach()
  add_test(NAME compat.${folder}.frozen
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/check_frozen.py ${folder})
  set_tests_properties(compat.${folder}.frozen PROPERTIES LABELS compat TIMEOUT 300)
endfunction()

# Version 0.1.

file(GLOB api_sources CONFIGURE_DEPENDS v0_1/api/*.cpp)
add_executable(compat_v0_1_api ${api_sources})
uvcoll_compat_target(compat_v0_1_api -O0)
# Parsing the headers once halves the time.
set_target_properties(compat_v0_1_api PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_executable(compat_v0_1_bits v0_1/bits.cpp)
uvcoll_compat_target(compat_v0_1_bits -O1)

add_executable(compat_v0_1_rank v0_1/rank.cpp)
uvcoll_compat_target(compat_v0_1_rank -O0)
target_link_libraries(compat_v0_1_api PRIVATE PkgConfig::compat_libuv)
target_link_libraries(compat_v0_1_rank PRIVATE PkgConfig::compat_libuv)

foreach(header IN ITEMS array bounds comm errors float16 future init options spawn task types)
  add_library(compat_v0_1_header_${header} OBJECT v0_1/header.cpp)
  uvcoll_compat_target(compat_v0_1_header_${header} -O0)
  target_compile_definitions(compat_v0_1_header_${header} PRIVATE HEADER_${header})
  # Eleven more passes would show the linter nothing new.
  set_target_properties(compat_v0_1_header_${header} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()

uvcoll_compat_tests(v0_1
  COMPAT_API=$<TARGET_FILE:compat_v0_1_api>
  COMPAT_BITS=$<TARGET_FILE:compat_v0_1_bits>
  COMPAT_RANK=$<TARGET_FILE:compat_v0_1_rank>
  COMPAT_COMPARE=${COMPAT_COMPARE}
  COMPAT_BUILD_DIR=${COMPAT_BUILD_DIR})
