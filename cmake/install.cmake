include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/uvcoll)

install(TARGETS uvcoll EXPORT uvcoll)
install(DIRECTORY include/uvcoll TYPE INCLUDE)
if(BUILD_SHARED_LIBS)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/include/uvcoll TYPE INCLUDE)
endif()
if(TARGET uvcoll_cli)
  install(TARGETS uvcoll_cli)
endif()

install(EXPORT uvcoll NAMESPACE uvcoll:: FILE uvcoll-targets.cmake DESTINATION ${package_directory})
# Every release keeps the programs of earlier ones working.
write_basic_package_version_file(uvcoll-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/uvcoll-config.cmake cmake/dependencies.cmake
              ${PROJECT_BINARY_DIR}/uvcoll-config-version.cmake
        DESTINATION ${package_directory})

# Paths are relative to the .pc file, so that `cmake --install --prefix` and moving the tree work.
file(RELATIVE_PATH pc_to_lib ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
                                 ${CMAKE_INSTALL_FULL_INCLUDEDIR})
# A static library's dependencies are its users' too.
if(BUILD_SHARED_LIBS)
  set(pc_scope ".private")
endif()
configure_file(cmake/uvcoll.pc.in uvcoll.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/uvcoll.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
