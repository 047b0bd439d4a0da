# The files that every call goes through, compiled as one so that they inline into each other. That
# takes a fifth off the smallest calls, with no need for link-time optimisation in users' builds.
set(hot_path
  collectives/board/board.cpp collectives/board_transfers.cpp collectives/cached_plan.cpp
  collectives/execution.cpp collectives/kernels/reduction.cpp
  engine/call_queue.cpp engine/call_runner.cpp engine/engine.cpp engine/validation.cpp
  engine/messages/any_source.cpp engine/messages/inbox.cpp engine/messages/message_stream.cpp
  engine/messages/outbox.cpp engine/messages/peer_messages.cpp
  loop/comm.cpp loop/future.cpp loop/group_handle.cpp loop/runtime.cpp loop/waiter.cpp)
add_library(uvcoll_hot_path OBJECT ${hot_path})
if(UVCOLL_INLINE_HOT_PATH)
  set_target_properties(uvcoll_hot_path PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT UVCOLL_SANITIZE)
    target_compile_options(uvcoll_hot_path PRIVATE
      -finline-limit=1400 --param=inline-unit-growth=300 --param=large-function-growth=500)
  endif()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  base/*.cpp collectives/*.cpp transport/*.cpp engine/*.cpp loop/*.cpp join/*.cpp launch/*.cpp)
list(REMOVE_ITEM sources ${hot_path})
add_library(uvcoll ${sources} $<TARGET_OBJECTS:uvcoll_hot_path>)
add_library(uvcoll::uvcoll ALIAS uvcoll)

# libspdlog.so can never be unloaded, and nor can a plugin to whose templates of std it has bound.
set(dependencies Threads::Threads PkgConfig::uvcoll_libuv PkgConfig::uvcoll_openssl
                 spdlog::spdlog_header_only fmt::fmt ${CMAKE_DL_LIBS})

# Only Highway's headers are used; instruction_sets.cpp says why. kernels.cpp includes itself, so it
# stands alone.
pkg_check_modules(uvcoll_highway REQUIRED libhwy>=1.0.3)
target_include_directories(uvcoll SYSTEM PRIVATE ${uvcoll_highway_INCLUDE_DIRS})
set_source_files_properties(collectives/kernels/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(${PROJECT_SOURCE_DIR}/cmake/optional_dependencies.cmake)

foreach(target IN ITEMS uvcoll uvcoll_hot_path)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC Threads::Threads PRIVATE ${dependencies})
  # A parent project's -ffast-math would change the bits of results.
  target_compile_options(${target} PRIVATE ${UVCOLL_WARNINGS} -fno-fast-math -ffp-contract=off
                                           -fno-semantic-interposition)
  # One "unique" symbol, which GCC makes of the statics in std's templates, and dlclose does nothing.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  target_compile_definitions(${target} PRIVATE UVCOLL_BUILDING OPENSSL_API_COMPAT=0x10101000L)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
endforeach()

# For the project's own programs, which may use what the shared library hides.
add_library(uvcoll_internal INTERFACE)
target_include_directories(uvcoll_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(uvcoll_internal INTERFACE ${UVCOLL_WARNINGS} -fvisibility=hidden)
target_compile_definitions(uvcoll_internal INTERFACE UVCOLL_VERSION="${PROJECT_VERSION}")

if(BUILD_SHARED_LIBS)
  include(${PROJECT_SOURCE_DIR}/cmake/shared_library.cmake)
else()
  # The templates of std ignore -fvisibility, so the link of each plugin has to hide ours.
  set(hide_flag -Wl,--exclude-libs=libuvcoll.a:libbacktrace.a)
  target_link_options(uvcoll INTERFACE ${hide_flag})
  set(UVCOLL_HIDE_FLAG ${hide_flag} PARENT_SCOPE)
  target_link_libraries(uvcoll_internal INTERFACE uvcoll ${dependencies})
endif()
