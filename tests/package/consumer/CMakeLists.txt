cmake_minimum_required(VERSION 3.21)
project(consumer CXX)

if(UVCOLL_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(uvcoll GIT_REPOSITORY ${UVCOLL_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(uvcoll)
else()
  find_package(uvcoll 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE uvcoll::uvcoll)
