find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

add_executable(scripted_host scripted_host.cpp)
target_link_libraries(scripted_host PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(scripted_host PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(scripted_host PRIVATE cxx_std_20)
target_compile_options(scripted_host PRIVATE ${UVCOLL_WARNINGS} -O0)

# With a user's plain flags. Unoptimised, no template is inlined out of sight.
foreach(level IN ITEMS O0 O2)
  add_library(guest_${level}_object OBJECT guest.cpp)
  target_link_libraries(guest_${level}_object PUBLIC uvcoll::uvcoll PkgConfig::uvcoll_libuv)
  target_compile_options(guest_${level}_object PRIVATE ${UVCOLL_WARNINGS} -${level})
  set_target_properties(guest_${level}_object PROPERTIES POSITION_INDEPENDENT_CODE ON)
  add_library(guest_${level} MODULE)
  target_link_libraries(guest_${level} PRIVATE guest_${level}_object)
endforeach()
# A second pass would show the linter nothing new.
set_target_properties(guest_O2_object PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

set(files
  LAUNCHER=$<TARGET_FILE:uvcoll_cli>
  LIBRARY_TYPE=$<TARGET_PROPERTY:uvcoll,TYPE>
  EXAMPLE_HOST=$<TARGET_FILE:plugin_host>
  EXAMPLE_PLUGIN=$<TARGET_FILE:plugin>
  SCRIPTED_HOST=$<TARGET_FILE:scripted_host>
  GUEST_O0=$<TARGET_FILE:guest_O0>
  GUEST_O2=$<TARGET_FILE:guest_O2>)
set(topics example unloading neighbours)
if(UVCOLL_BACKTRACE_FLAG)
  list(APPEND topics traces)
endif()

# A plugin holds no copy of libuvcoll.so, whose exports the suite `package` checks; and sanitizers
# export symbols of their own.
if(NOT BUILD_SHARED_LIBS AND NOT UVCOLL_SANITIZE)
  # Linked by hand: the archive and its dependencies, without the flag that its target adds.
  add_library(guest_bare MODULE $<TARGET_OBJECTS:guest_O0_object>)
  target_link_libraries(guest_bare PRIVATE $<TARGET_FILE:uvcoll>
    PkgConfig::uvcoll_libuv PkgConfig::uvcoll_openssl fmt::fmt Threads::Threads
    ${UVCOLL_BACKTRACE_FLAG} ${CMAKE_DL_LIBS})
  add_dependencies(guest_bare uvcoll)
  list(APPEND files
    GUEST_BARE=$<TARGET_FILE:guest_bare>
    GUEST_O0_OBJECT=$<TARGET_OBJECTS:guest_O0_object>
    GUEST_O2_OBJECT=$<TARGET_OBJECTS:guest_O2_object>)
  list(APPEND topics exports)
endif()

# The time limit only guards against a hang.
foreach(topic IN LISTS topics)
  add_test(NAME plugins.${topic} COMMAND Python3::Interpreter -B -m unittest test_${topic}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(plugins.${topic} PROPERTIES LABELS plugins TIMEOUT 300 ENVIRONMENT "${files}")
endforeach()
