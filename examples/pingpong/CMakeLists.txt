add_executable(pingpong alone.c pingpong.c)
target_link_libraries(pingpong PRIVATE reltap::transport)

reltap_optional(PINGPONG_MPI "the ping-pong under mpirun" ompi-c)
if(PINGPONG_MPI_FOUND)
  add_executable(pingpong-mpi mpi.c pingpong.c)
  target_link_libraries(pingpong-mpi PRIVATE reltap::transport PkgConfig::PINGPONG_MPI)
endif()
