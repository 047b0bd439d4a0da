add_executable(plugin_host host.cpp)
target_link_libraries(plugin_host PRIVATE ${CMAKE_DL_LIBS})
target_compile_features(plugin_host PRIVATE cxx_std_20)
target_compile_options(plugin_host PRIVATE ${UVCOLL_WARNINGS})

add_library(plugin MODULE plugin.cpp)
target_link_libraries(plugin PRIVATE uvcoll::uvcoll)
target_compile_options(plugin PRIVATE ${UVCOLL_WARNINGS})
