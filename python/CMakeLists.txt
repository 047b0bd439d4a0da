# The Python package. pip builds it, through pyproject.toml.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.5 CONFIG REQUIRED)

# Each module as one file, since its time goes into parsing the headers.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# What the modules share. Its headers include only public ones of the library, so that the backend
# never sees our fmt beside PyTorch's.
file(GLOB sources CONFIGURE_DEPENDS src/common/*.cpp)
add_library(uvcoll_python STATIC ${sources})
target_include_directories(uvcoll_python PUBLIC src)
target_link_libraries(uvcoll_python PUBLIC uvcoll Python::Module PRIVATE uvcoll_internal)
target_compile_options(uvcoll_python PUBLIC ${UVCOLL_WARNINGS})

file(GLOB sources CONFIGURE_DEPENDS src/numpy/*.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN uvcoll ${sources})
target_link_libraries(_core PRIVATE uvcoll_python uvcoll_internal Python::NumPy)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)  # Not written for that.
install(TARGETS _core DESTINATION uvcoll)

include(torch.cmake)
configure_file(uvcoll/_build.py.in _build.py @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_build.py DESTINATION uvcoll)

if(SKBUILD)
  install(TARGETS uvcoll_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
