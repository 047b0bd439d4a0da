find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# An outside project would not link against a sanitized library.
if(UVCOLL_SANITIZE OR NOT UVCOLL_INSTALL)
  return()
endif()

foreach(way IN ITEMS Installed FetchContent Manual)
  add_test(NAME package.${way} COMMAND Python3::Interpreter -B -m unittest test_package.${way}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(package.${way} PROPERTIES LABELS package TIMEOUT 900 COST 100 ENVIRONMENT
    "BUILD_UNDER_TEST=${PROJECT_BINARY_DIR};CMAKE=${CMAKE_COMMAND};CXX=${CMAKE_CXX_COMPILER}")
endforeach()
