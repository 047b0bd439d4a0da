# What the library uses if it is installed: libbacktrace, and PMIx. src/CMakeLists.txt includes this.

if(UVCOLL_STACK_TRACES)
  # libbacktrace comes with GCC, in a directory that Clang links from but does not include from.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libbacktrace.a
                  OUTPUT_VARIABLE archive OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET archive PARENT_PATH archive_directory)
  find_file(UVCOLL_BACKTRACE_HEADER backtrace.h HINTS ${archive_directory}/include)
  if(UVCOLL_BACKTRACE_HEADER AND EXISTS ${archive})
    set_source_files_properties(launch/throw_trace.cpp launch/symbols.cpp PROPERTIES
      COMPILE_DEFINITIONS
      "UVCOLL_STACK_TRACES;UVCOLL_BACKTRACE_HEADER=\"${UVCOLL_BACKTRACE_HEADER}\"")
    list(APPEND dependencies backtrace)
    set(UVCOLL_BACKTRACE_FLAG -lbacktrace PARENT_SCOPE)
  else()
    message(STATUS "uvcoll: libbacktrace was not found, so errors will have no stack traces")
  endif()
endif()

if(UVCOLL_PMIX)
  # Only its header: the library is loaded when a launcher calls for it, so no program depends on it.
  pkg_check_modules(uvcoll_pmix QUIET pmix)
  if(uvcoll_pmix_FOUND)
    # The host's /usr/include must come after the C library of a compiler such as conda's.
    list(REMOVE_ITEM uvcoll_pmix_INCLUDE_DIRS /usr/include)
    target_include_directories(uvcoll SYSTEM PRIVATE ${uvcoll_pmix_INCLUDE_DIRS})
    set_source_files_properties(join/launchers/pmix.cpp PROPERTIES
      COMPILE_OPTIONS "-idirafter${uvcoll_pmix_INCLUDEDIR}"
      COMPILE_DEFINITIONS "UVCOLL_PMIX_DIRECTORY=\"${uvcoll_pmix_LIBDIR}\"")
  else()
    message(STATUS "uvcoll: PMIx was not found, so Open MPI's mpirun cannot start its programs")
  endif()
endif()
