# For `bench/compare --baseline`: this tree's timing code, against the headers and library of the
# uvcoll build in BASELINE. The compiler and its flags are those of this tree's build, in CURRENT.

cmake_minimum_required(VERSION 3.21)
load_cache("${CURRENT}" READ_WITH_PREFIX "" CMAKE_CXX_COMPILER CMAKE_CXX_COMPILER_LAUNCHER
           CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_FLAGS_RELEASE)
load_cache("${BASELINE}" READ_WITH_PREFIX baseline_ uvcoll_SOURCE_DIR)
project(uvcoll_baseline LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY bench)

include("${baseline_uvcoll_SOURCE_DIR}/cmake/dependencies.cmake")
find_library(library uvcoll PATHS "${BASELINE}/src" NO_DEFAULT_PATH NO_CACHE REQUIRED)
find_library(backtrace backtrace HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
add_library(uvcoll::uvcoll INTERFACE IMPORTED)
target_include_directories(uvcoll::uvcoll INTERFACE "${baseline_uvcoll_SOURCE_DIR}/include")
if(EXISTS "${BASELINE}/include")  # A shared library has a header of its own.
  target_include_directories(uvcoll::uvcoll INTERFACE "${BASELINE}/include")
endif()
get_directory_property(packages IMPORTED_TARGETS)  # Which they are differs from build to build.
list(FILTER packages INCLUDE REGEX "^PkgConfig::")
target_link_libraries(uvcoll::uvcoll INTERFACE "${library}" ${packages}
  spdlog::spdlog fmt::fmt Threads::Threads ${CMAKE_DL_LIBS}
  $<$<BOOL:${backtrace}>:backtrace>)

add_subdirectory(../../src/cli/benchmark benchmark)
include(../uvcoll_programs.cmake)
