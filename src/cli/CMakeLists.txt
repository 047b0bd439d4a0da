find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

add_subdirectory(benchmark)

file(GLOB sources CONFIGURE_DEPENDS *.cpp check/*.cpp)
add_executable(uvcoll_cli ${sources})
target_link_libraries(uvcoll_cli PRIVATE
  uvcoll_benchmark uvcoll_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(uvcoll_cli PROPERTIES
  OUTPUT_NAME uvcoll
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
