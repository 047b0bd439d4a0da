# The library under BUILD_SHARED_LIBS. src/CMakeLists.txt includes this.

# Templates in the headers call into the library, so each minor release has a SONAME of its own.
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(uvcoll PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${exports})
target_link_options(uvcoll PRIVATE "LINKER:--version-script=${exports}")

# The same objects with nothing hidden, for the command and the tests.
add_library(uvcoll_archive STATIC EXCLUDE_FROM_ALL
  $<TARGET_OBJECTS:uvcoll> $<TARGET_OBJECTS:uvcoll_hot_path>)
set_target_properties(uvcoll_archive PROPERTIES LINKER_LANGUAGE CXX)
target_compile_features(uvcoll_archive PUBLIC cxx_std_20)
target_include_directories(uvcoll_archive PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(uvcoll_internal INTERFACE uvcoll_archive ${dependencies})
