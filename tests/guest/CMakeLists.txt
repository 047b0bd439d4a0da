add_executable(uvcoll_guest guest.cpp actions.cpp places.cpp ../support/allocator.cpp)
target_include_directories(uvcoll_guest PRIVATE ..)
target_link_libraries(uvcoll_guest PRIVATE uvcoll::uvcoll)
target_compile_options(uvcoll_guest PRIVATE ${UVCOLL_WARNINGS} -Og -g1)

# The library in a shared object that a program is linked to, and so never unloads.
add_library(linked_guest_library SHARED linked_guest.cpp)
target_link_libraries(linked_guest_library PRIVATE uvcoll::uvcoll)
target_compile_options(linked_guest_library PRIVATE ${UVCOLL_WARNINGS})
add_executable(linked_guest linked_guest_main.cpp)
target_link_libraries(linked_guest PRIVATE linked_guest_library)
add_dependencies(uvcoll_guest linked_guest)

set(variables
  CLI_UNDER_TEST=$<TARGET_FILE:uvcoll_cli>
  GUEST=$<TARGET_FILE:uvcoll_guest>
  LIBRARY_TYPE=$<TARGET_PROPERTY:uvcoll,TYPE>
  LINKED_GUEST=$<TARGET_FILE:linked_guest>
  SANITIZE=${UVCOLL_SANITIZE})
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
foreach(topic IN ITEMS grid.Fork grid.Exit grid.Destruction grid.Calls host.Host)
  add_test(NAME guest.${topic} COMMAND Python3::Interpreter -B -m unittest test_${topic}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(guest.${topic} PROPERTIES LABELS guest TIMEOUT 600 ENVIRONMENT "${variables}")
endforeach()
