# The library under BUILD_SHARED_LIBS. src/CMakeLists.txt includes this.

# Templates in the headers call into the library, so each minor release has a SONAME of its own.
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(uvcoll PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${exports})
target_link_options(uvcoll PRIVATE "LINKER:--version-script=${exports}")

# A header tells export.hpp that the library is shared, so that no program needs a flag for it.
set(generated ${PROJECT_BINARY_DIR}/include)
file(CONFIGURE OUTPUT ${generated}/uvcoll/detail/shared.hpp
     CONTENT "// That this file exists tells export.hpp that the library is libuvcoll.so.\n")
target_include_directories(uvcoll PUBLIC $<BUILD_INTERFACE:${generated}>)
target_include_directories(uvcoll_hot_path PRIVATE ${generated})

# The same objects with nothing hidden, for the command and the tests.
add_library(uvcoll_archive STATIC EXCLUDE_FROM_ALL
  $<TARGET_OBJECTS:uvcoll> $<TARGET_OBJECTS:uvcoll_hot_path>)
set_target_properties(uvcoll_archive PROPERTIES LINKER_LANGUAGE CXX)
target_compile_features(uvcoll_archive PUBLIC cxx_std_20)
target_include_directories(uvcoll_archive PUBLIC ${PROJECT_SOURCE_DIR}/include ${generated})
target_link_libraries(uvcoll_internal INTERFACE uvcoll_archive ${dependencies})
