# The library's dependencies. The installed package finds them with this file too.

find_package(Threads REQUIRED)
find_package(spdlog REQUIRED)
find_package(fmt REQUIRED)

# Debian ships libuv with no CMake package.
find_package(PkgConfig REQUIRED)
pkg_check_modules(uvcoll_libuv REQUIRED QUIET IMPORTED_TARGET libuv>=1.43)
pkg_check_modules(uvcoll_sodium REQUIRED QUIET IMPORTED_TARGET libsodium)
