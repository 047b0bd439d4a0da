find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
add_test(NAME layout.includes COMMAND Python3::Interpreter -B -m unittest test_includes
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(layout.includes PROPERTIES LABELS layout TIMEOUT 300)
