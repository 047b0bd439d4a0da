# The library's dependencies. The installed package finds them with this file too.
# Each minimum is the oldest version that is tested; docs/building.md has the list.

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11.2)
  message(FATAL_ERROR "uvcoll needs GCC 11.2 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

find_package(Threads REQUIRED)
find_package(spdlog 1.10 REQUIRED)
find_package(fmt 8.1 REQUIRED)

# Debian ships libuv with no CMake package.
find_package(PkgConfig REQUIRED)
pkg_check_modules(uvcoll_libuv REQUIRED IMPORTED_TARGET libuv>=1.43)
pkg_check_modules(uvcoll_sodium REQUIRED IMPORTED_TARGET libsodium>=1.0.16)
