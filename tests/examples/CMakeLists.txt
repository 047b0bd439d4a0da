if(NOT TARGET data_parallel OR NOT TARGET uvcoll_cli)
  return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_executable(gradient_check gradient_check.cpp)
target_include_directories(gradient_check PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_compile_features(gradient_check PRIVATE cxx_std_20)
target_compile_options(gradient_check PRIVATE ${UVCOLL_WARNINGS})

set(programs
  EXAMPLES_DIRECTORY=$<TARGET_FILE_DIR:data_parallel>
  GRADIENT_CHECK=$<TARGET_FILE:gradient_check>
  LAUNCHER=$<TARGET_FILE:uvcoll_cli>)

# The time limit only guards against a hang.
foreach(topic IN ITEMS basics training event_loop resume conjugate_gradients task_farm
                       tensor_parallel survive)
  add_test(NAME "examples: ${topic}" COMMAND Python3::Interpreter -B -m unittest test_${topic}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties("examples: ${topic}" PROPERTIES
    LABELS examples TIMEOUT 300 ENVIRONMENT "${programs}")
endforeach()
