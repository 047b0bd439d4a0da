# The PyTorch backend, if this Python has a PyTorch that can take it. CMakeLists.txt includes this.

option(UVCOLL_TORCH "Build the PyTorch backend, if PyTorch is installed" ON)
set(oldest_torch 2.9)

if(UVCOLL_TORCH)
  # pip hides the environment's packages from a build, by variables that -E ignores.
  foreach(flag IN ITEMS -B -E)
    execute_process(COMMAND ${Python_EXECUTABLE} ${flag} ${CMAKE_CURRENT_SOURCE_DIR}/find_torch.py
                    OUTPUT_VARIABLE description RESULT_VARIABLE failed ERROR_QUIET)
    if(NOT failed)
      cmake_language(EVAL CODE "${description}")
      break()
    endif()
  endforeach()
endif()

if(NOT torch_has_distributed OR torch_version VERSION_LESS oldest_torch)
  message(STATUS "uvcoll: building without the backend, which needs PyTorch ${oldest_torch} or later")
  return()
endif()
message(STATUS "uvcoll: building the backend for PyTorch ${torch_version}")
set(UVCOLL_TORCH_VERSION ${torch_version})

file(GLOB sources CONFIGURE_DEPENDS src/torch/*.cpp)
Python_add_library(_torch MODULE WITH_SOABI ${sources})
target_include_directories(_torch SYSTEM PRIVATE ${torch_includes})
target_link_libraries(_torch PRIVATE uvcoll_python)
# PyTorch's own CMake package is not used, since for a CUDA build it demands the CUDA toolkit.
foreach(name IN ITEMS c10 torch_cpu torch_python)
  unset(library)
  find_library(library ${name} PATHS ${torch_library_directories} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  target_link_libraries(_torch PRIVATE ${library})
endforeach()
install(TARGETS _torch DESTINATION uvcoll)
