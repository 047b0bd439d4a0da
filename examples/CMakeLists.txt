foreach(source IN ITEMS worked_example.cpp overlap.cpp event_loop.cpp resume/resume.cpp
                        training/data_parallel.cpp training/survive.cpp training/zero.cpp
                        conjugate_gradients.cpp task_farm.cpp tensor_parallel.cpp)
  cmake_path(GET source STEM example)
  add_executable(${example} ${source})
  target_link_libraries(${example} PRIVATE uvcoll::uvcoll)
  target_compile_options(${example} PRIVATE ${UVCOLL_WARNINGS})
endforeach()

target_link_libraries(event_loop PRIVATE PkgConfig::uvcoll_libuv)
# Its claim is about bits, which a fused multiply-add would change.
target_compile_options(tensor_parallel PRIVATE -ffp-contract=off)

foreach(mpi IN LISTS uvcoll_mpis)
  add_executable(with_${mpi} with_mpi.cpp)
  target_link_libraries(with_${mpi} PRIVATE uvcoll::uvcoll PkgConfig::${mpi})
  target_compile_options(with_${mpi} PRIVATE ${UVCOLL_WARNINGS})
endforeach()
