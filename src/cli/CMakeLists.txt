find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

add_executable(uvcoll_cli
  affinity.cpp
  bench_command.cpp
  bench_sweep.cpp
  bench_table.cpp
  deadlock_command.cpp
  deadlock_study.cpp
  flag_values.cpp
  json.cpp
  layout.cpp
  main.cpp
  measure.cpp
  pattern.cpp
  run_command.cpp
  text.cpp
  workload.cpp)
target_link_libraries(uvcoll_cli PRIVATE uvcoll_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(uvcoll_cli PROPERTIES
  OUTPUT_NAME uvcoll
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
