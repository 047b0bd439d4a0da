# The library's dependencies. The installed package finds them with this file too.
# Each minimum is the oldest version that is tested; docs/building.md has the list.

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11.2)
  message(FATAL_ERROR "uvcoll needs GCC 11.2 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

find_package(Threads REQUIRED)

# spdlog works only with the fmt that it came with, but would take the first on the PATH, such as
# the one that conda installs with PyTorch. No version is 999, so this only learns where spdlog is.
find_package(uvcoll_spdlog 999 QUIET NAMES spdlog HINTS ${spdlog_DIR} ${spdlog_ROOT})
list(TRANSFORM uvcoll_spdlog_CONSIDERED_CONFIGS REPLACE "/spdlog/[^/]*$" "/fmt"
     OUTPUT_VARIABLE uvcoll_fmt_hints)
find_package(fmt 8.1 REQUIRED HINTS ${uvcoll_fmt_hints})
find_package(spdlog 1.10 REQUIRED)

# Debian ships libuv with no CMake package.
find_package(PkgConfig REQUIRED)
pkg_check_modules(uvcoll_libuv REQUIRED IMPORTED_TARGET libuv>=1.43)
pkg_check_modules(uvcoll_openssl REQUIRED IMPORTED_TARGET openssl>=1.1.1)
