cmake_minimum_required(VERSION 3.21)
project(uvcoll VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Asynchronous collective communication for processes on CPUs")

option(UVCOLL_BUILD_COMMAND "Build the uvcoll command" ${PROJECT_IS_TOP_LEVEL})
option(UVCOLL_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(UVCOLL_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(UVCOLL_BUILD_BENCHMARKS "Build the comparison with other libraries" OFF)
option(UVCOLL_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(UVCOLL_STACK_TRACES "Note the stack of each throw in a spawned rank" ON)
option(UVCOLL_WERROR "Treat warnings as errors" OFF)
set(UVCOLL_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_CXX_EXTENSIONS OFF)
endif()

if(UVCOLL_SANITIZE)
  add_compile_options(-fsanitize=${UVCOLL_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${UVCOLL_SANITIZE})
endif()

set(UVCOLL_WARNINGS -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion
                    $<$<BOOL:${UVCOLL_WERROR}>:-Werror>)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
add_subdirectory(src)

foreach(part IN ITEMS src/cli examples tests tests/cli bench)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt AND (UVCOLL_BUILD_BENCHMARKS OR NOT part STREQUAL bench))
    enable_testing()
    add_subdirectory(${part})
  endif()
endforeach()
